#!/usr/bin/env python3
"""Scores heddle on forward-progress litmus tests (the format of Sorensen et al., OOPSLA 2021).

Each test runs with a block for each thread, where it must hang unless `ends_obe`, and within one block, where it must
hang unless `ends_all_fair`. Prints each wrong verdict, then the totals. Exits 1 unless every verdict is right.
"""

import re
import sys
from pathlib import Path

import harness

COLUMN_OF_LAYOUT = {"blocks": "ends_obe", "lanes": "ends_all_fair", "warps": "ends_all_fair"}

# Sequentially consistent atomics, as the PTX ABI spells them.
PRELUDE = r"""
#include <cstdio>
#include <cstdlib>
#include <cstring>

static __device__ __forceinline__ int load(int* at) {
  int value;
  asm volatile("fence.sc.gpu; ld.acquire.gpu.b32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
  return value;
}
static __device__ __forceinline__ void store(int* at, int value) {
  asm volatile("fence.sc.gpu; st.relaxed.gpu.b32 [%0], %1;" : : "l"(at), "r"(value) : "memory");
}
static __device__ __forceinline__ int exchange(int* at, int value) {
  asm volatile("fence.sc.gpu; atom.acquire.gpu.exch.b32 %0, [%1], %0;" : "+r"(value) : "l"(at) : "memory");
  return value;
}
"""

MAIN = r"""
int main(int argc, char** argv) {
  if (argc != 3) return std::fprintf(stderr, "usage: %s TEST blocks|lanes|warps\n", argv[0]), 2;
  const Test& test = tests[std::atoi(argv[1])];
  int* memory;
  cudaMalloc(&memory, test.words * sizeof(int));
  cudaMemset(memory, 0, test.words * sizeof(int));
  if (std::strcmp(argv[2], "blocks") == 0) test.kernel<<<test.threads, 1>>>(memory, 0);
  if (std::strcmp(argv[2], "lanes") == 0) test.kernel<<<1, test.threads>>>(memory, 0);
  if (std::strcmp(argv[2], "warps") == 0) test.kernel<<<1, 32 * test.threads>>>(memory, 5);
  cudaDeviceSynchronize();
}
"""


def statement(line: str, thread: int) -> str:
    text = re.sub(r"\s", "", line)
    if match := re.fullmatch(r"(\d+):Mem\[(\d+)\]=(\d+);", text):
        return f"t{thread}_{match[1]}: store(memory + {match[2]}, {match[3]});"
    if match := re.fullmatch(r"(\d+):if\((?:Mem\[(\d+)\]|Exch\(Mem\[(\d+)\],(\d+)\))==(\d+)\)goto(\w+);", text):
        label, loaded, exchanged, value, expected, target = match.groups()
        access = f"load(memory + {loaded})" if loaded else f"exchange(memory + {exchanged}, {value})"
        jump = "return" if target == "END" else f"goto t{thread}_{target}"
        return f"t{thread}_{label}: if ({access} == {expected}) {jump};"
    raise ValueError(f"cannot read `{line}`")


def kernel(number: int, file: Path) -> tuple[str, str]:
    """One test's kernel, and its row in the program's table."""
    text = file.read_text(encoding="utf-8-sig")
    threads = re.split(r"THREAD\s+\d+", text)[1:]
    lines = [
        f"// {file.parent.name}/{file.name}",
        f"__global__ void test{number}(int* memory, int shift) {{",
        "  if (threadIdx.x & ((1 << shift) - 1)) return;",
        "  const unsigned thread = blockIdx.x + (threadIdx.x >> shift);",
    ]
    for thread, body in enumerate(threads):
        lines.append(f"  if (thread == {thread}) {{")
        try:
            lines += [f"    {statement(line, thread)}" for line in body.splitlines() if line.strip()]
        except ValueError as error:
            sys.exit(f"{file}: {error}")
        lines += ["    return;", "  }"]
    words = 1 + max(map(int, re.findall(r"Mem\[(\d+)\]", text)), default=0)
    return "\n".join([*lines, "}"]), f"  {{test{number}, {len(threads)}, {words}}},"


def program_text(files: list[Path]) -> str:
    kernels, rows = zip(*(kernel(number, file) for number, file in enumerate(files)), strict=True)
    table = ["struct Test { void (*kernel)(int*, int); int threads, words; };", "const Test tests[] = {", *rows, "};"]
    return "\n".join([PRELUDE, *kernels, *table, MAIN])


def verdict(verb: str, answer: harness.Answer) -> str:
    if answer.problem:
        return answer.problem
    if verb == "explore":
        return "hangs" if any(outcome["hang"] for outcome in answer.report["outcomes"]) else "ends"
    kinds = {finding["kind"] for finding in answer.report["findings"] if finding["severity"] == "error"}
    if kinds - {"hang"}:
        return f"reports {', '.join(sorted(kinds))}"
    return "hangs" if kinds else "ends"


def main() -> int:
    parser = harness.options(__doc__)
    parser.add_argument("--verb", choices=["check", "explore"], action="append", help="default: both")
    parser.add_argument("--layout", choices=COLUMN_OF_LAYOUT, action="append", help="default: blocks and lanes")
    arguments = parser.parse_args()
    rows = harness.expectations(arguments.folder)
    chosen = [(number, row) for number, row in enumerate(rows) if arguments.only.search(row["test"])]
    if not chosen:
        sys.exit("no tests to run")
    text = program_text([arguments.folder / row["test"] for row in rows])
    program = harness.compiled(text, "progress", arguments.work)

    totals = []
    all_right = True
    for verb in arguments.verb or ["check", "explore"]:
        for layout in arguments.layout or ["blocks", "lanes"]:
            right = {"hangs": 0, "ends": 0}
            tried = dict(right)
            for number, row in chosen:
                expected = "ends" if row[COLUMN_OF_LAYOUT[layout]].strip() == "1" else "hangs"
                got = verdict(verb, harness.ask(arguments.heddle, verb, str(program), str(number), layout))
                tried[expected] += 1
                right[expected] += got == expected
                if got != expected:
                    print(
                        f"{row['test']}: {expected}, but `heddle {verb} {program} {number} {layout}`: {got}", flush=True
                    )
            all_right &= right == tried
            totals.append(
                f"{verb}, {layout}: {sum(right.values())}/{len(chosen)} right "
                f"(hangs found {right['hangs']}/{tried['hangs']}, no alarm {right['ends']}/{tried['ends']})"
            )
    print("\n".join(totals))
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
