#!/usr/bin/env python3
"""Scores `heddle explore` on PTX memory-model litmus tests (Dartagnan's format).

Prints each wrong verdict, each test that real PTX cannot express with the reason, and the totals. Exits 1 unless
every other verdict is right.
"""

import sys
from collections import defaultdict

import harness
import litmus
import litmus_to_cuda
from litmus_to_ptx import InexpressibleError


def final_states(test: litmus.Test, answer: harness.Answer) -> list[dict[str, int]]:
    """A clause speaks only of the executions that end."""
    outputs = [outcome["stdout"].split() for outcome in answer.report["outcomes"] if not outcome["hang"]]
    return [dict(zip(test.observed(), map(int, values), strict=True)) for values in outputs]


def verdict(test: litmus.Test, answer: harness.Answer) -> str:
    if answer.problem:
        return answer.problem
    if any(outcome["status"] or outcome["failed"] for outcome in answer.report["outcomes"]):
        return "the program failed"
    if not answer.report["complete"]:
        return f"incomplete: {answer.report['incomplete'][0]}"
    return "holds" if test.holds(final_states(test, answer)) else "does not hold"


def main() -> int:
    arguments = harness.options(__doc__).parse_args()
    rows = harness.expectations(arguments.folder)
    program = litmus_to_cuda.Program()
    tests = []
    left_out = defaultdict(list)
    unread = 0
    for row in rows:
        file = arguments.folder / row["test"]
        try:
            test = litmus.parse(file.read_text(encoding="utf-8-sig"))
            tests.append((row, test, program.add(row["test"], test)))
        except InexpressibleError as reason:
            left_out[str(reason)].append(row["test"])
        except (OSError, ValueError, IndexError) as error:
            print(f"{row['test']}: cannot be read: {error}")
            unread += 1
    chosen = [entry for entry in tests if arguments.only.search(entry[0]["test"])]
    if not chosen:
        sys.exit("no tests to run")
    binary = harness.compiled(program.text(), "memory-model", arguments.work, "-std=c++20", f"-I{harness.ROOT / 'src'}")

    right = 0
    for row, test, number in chosen:
        expected = "holds" if row["clause_holds"].strip() == "1" else "does not hold"
        devices = f"--devices={1 + max(thread.gpu for thread in test.threads)}"
        got = verdict(test, harness.ask(arguments.heddle, "explore", devices, str(binary), str(number)))
        right += got == expected
        if got != expected:
            print(f"{row['test']}: {expected}, but `heddle explore {devices} {binary} {number}`: {got}", flush=True)
    for why, names in left_out.items():
        print(f"cannot be expressed: {why}", *sorted(names), sep="\n  ")
    tried, inexpressible = len(chosen) + unread, sum(map(len, left_out.values()))
    print(f"explore: {right}/{tried} right; {inexpressible} of {len(rows)} cannot be expressed")
    return 0 if right == tried else 1


if __name__ == "__main__":
    sys.exit(main())
