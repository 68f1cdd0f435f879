"""Turns PTX litmus tests into one CUDA program, which runs the test that its argument names.

Each litmus thread is lane 0 of a warp, each cta a block and each gpu a device. The program prints the final values
that the clause mentions. litmus_host.cuh sets up the memory.
"""

from collections import Counter
from pathlib import Path

from litmus import Test
from litmus_to_ptx import ThreadText, accesses, barrier_sizes, is_register

HANDLES = {"generic": "pointer", "constant": "pointer", "texture": "texture", "surface": "surface"}


class Translation:
    def __init__(self, test: Test) -> None:
        self.test = test
        names = {name for thread in test.threads for name, _ in accesses(thread)}
        names |= {name for name in test.observed() if ":" not in name}
        self.addresses = sorted({test.virtual_address(name) for name in names})
        self.locations = sorted({test.location(name) for name in names})

    def slot(self, name: str) -> int:
        return self.addresses.index(self.test.virtual_address(name))

    def thread_lines(self, index: int) -> list[str]:
        thread, threads = self.test.threads[index], self.test.threads
        warp = sum((other.gpu, other.cta) == (thread.gpu, thread.cta) for other in threads[:index])
        results = {
            slot: name.split(":")[1] for slot, name in enumerate(self.test.observed()) if name.startswith(f"P{index}:")
        }
        named = {word for _, operands in thread.code for word in operands if is_register(word)}
        used = sorted(set(accesses(thread)))
        text = [
            "{ .reg .s32 t, u, v; .reg .b64 address; .reg .pred p;",
            *(
                f".reg .s32 {it}; mov.s32 {it}, {thread.registers.get(it, 0)};"
                for it in sorted({*named, *results.values()})
            ),
            *(f".reg .b64 {proxy}_{name}; mov.b64 {proxy}_{name}, %{i + 1};" for i, (name, proxy) in enumerate(used)),
            *ThreadText(self.test, thread).lines(),
            *(f"st.s32 [%0 + {4 * slot}], {name};" for slot, name in results.items()),
            "}",
        ]
        inputs = ["m.results", *(f"m.at[{self.slot(name)}].{HANDLES[proxy]}" for name, proxy in used)]
        return [
            f"  if (gpu == {thread.gpu} && blockIdx.x == {thread.cta} && threadIdx.x == {32 * warp}) {{",
            "    asm volatile(",
            *(f'        "{line}\\n"' for line in text),
            "        : : " + ", ".join(f'"l"({it})' for it in inputs) + ' : "memory");',
            "    return;",
            "  }",
        ]

    def kernel(self, name: str) -> str:
        body = [line for index in range(len(self.test.threads)) for line in self.thread_lines(index)]
        return "\n".join([f"__global__ void {name}(Memory m, int gpu) {{", *body, "}"])

    def description(self, name: str) -> str:
        """An initializer of litmus_host.cuh's Test."""
        test = self.test
        warps = max(*Counter((it.gpu, it.cta) for it in test.threads).values(), *barrier_sizes(test).values(), 1)
        shape = f"{1 + max(t.gpu for t in test.threads)}, {1 + max(t.cta for t in test.threads)}, {32 * warps}"
        mappings = Counter(map(test.location, self.addresses))
        locations = ", ".join(f"{{{int(mappings[it] > 1)}, {test.memory.get(it, 0)}}}" for it in self.locations)
        addresses = ", ".join(str(self.locations.index(test.location(it))) for it in self.addresses)
        printed = ", ".join("-1" if ":" in it else str(self.slot(it)) for it in test.observed())
        return f"{{{name}, {shape}, {{{locations}}}, {{{addresses}}}, {{{printed}}}}}"


class Program:
    def __init__(self) -> None:
        self.kernels: list[str] = []
        self.cases: list[str] = []

    def add(self, title: str, test: Test) -> int:
        """Returns the argument that runs it."""
        number = len(self.cases)
        translation = Translation(test)
        kernel, description = translation.kernel(f"test{number}"), translation.description(f"test{number}")
        self.kernels.append(f"// {title!r}\n{kernel}")
        self.cases.append(f"    case {number}: return run({description});")
        return number

    def text(self) -> str:
        host = Path(__file__).with_name("litmus_host.cuh").read_text()
        main = [
            "int main(int argc, char** argv) {",
            "  switch (argc == 2 ? std::atoi(argv[1]) : -1) {",
            *self.cases,
            "  }",
            "  return 2;",
            "}",
        ]
        return "\n".join([host, *self.kernels, *main, ""])
