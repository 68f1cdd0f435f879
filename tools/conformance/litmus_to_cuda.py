"""Turns PTX litmus tests into one CUDA program, which runs the test that its argument names.

Each litmus thread is lane 0 of a warp, each cta a block and each gpu a device. The program prints the final values
that the clause mentions. litmus_host.cuh sets up the memory.
"""

import re
from collections import Counter
from pathlib import Path

from litmus import Test, Thread

ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^"}
COMPARISONS = {"beq": "==", "bne": "!=", "blt": "<", "ble": "<=", "bgt": ">", "bge": ">="}
PROXY_OF = {
    "ld": "generic",
    "st": "generic",
    "cold": "constant",
    "tld": "texture",
    "suld": "surface",
    "sust": "surface",
}
# The ways to make memory, and the proxies through which each can be reached.
BACKINGS = {"linear": {"generic", "texture"}, "array": {"surface", "texture"}}


class InexpressibleError(Exception):
    """No CUDA program does what the test describes."""


def is_register(word: str) -> bool:
    return re.fullmatch(r"r\d+", word) is not None


def accesses(test: Test) -> list[tuple[str, str]]:
    """The name and the proxy of each access."""
    found = []
    for thread in test.threads:
        for mnemonic, operands in thread.code:
            opcode = mnemonic.split(".")[0]
            if "." in mnemonic and opcode in (*PROXY_OF, "atom", "red"):
                found.append((operands[0 if opcode in ("st", "sust", "red") else 1], PROXY_OF.get(opcode, "generic")))
    return found


def backing_of(test: Test, location: str) -> str:
    uses = [(name, proxy) for name, proxy in accesses(test) if test.location(name) == location]
    proxies = {proxy for _, proxy in uses}
    if "constant" in proxies:
        raise InexpressibleError("a kernel may not write to memory that is read through the constant proxy")
    backing = next((name for name, allowed in BACKINGS.items() if proxies <= allowed), "")
    if not backing:
        raise InexpressibleError(
            f"no memory in CUDA can be reached through these proxies together: {', '.join(sorted(proxies))}"
        )
    if len({test.virtual_address(name) for name, _ in uses}) <= 1:
        return backing
    if backing != "linear":
        raise InexpressibleError("only linear memory can be mapped at two virtual addresses, and not an array")
    return "mapped"


def barrier_sizes(test: Test) -> Counter[tuple[int, int, str]]:
    """How many threads of each cta use each barrier. Refuses a test in which they cannot all get through."""
    scripts = [
        [(mnemonic, operands) for mnemonic, operands in t.code if mnemonic.startswith("bar.")] for t in test.threads
    ]
    if any(len(operands) != 1 for script in scripts for _, operands in script):
        raise InexpressibleError("a PTX barrier has no logical id or quorum operand")
    queues = [
        [((t.gpu, t.cta, operands[0]), "arrive" in mnemonic) for mnemonic, operands in script]
        for t, script in zip(test.threads, scripts, strict=True)
    ]
    sizes = Counter(barrier for queue in queues for barrier in {barrier for barrier, _ in queue})
    arrived: Counter[tuple[int, int, str]] = Counter()
    awaited: dict[int, tuple[tuple[int, int, str], int]] = {}
    for _ in range(1 + sum(map(len, queues))):
        for index, queue in enumerate(queues):
            if index in awaited and arrived[awaited[index][0]] >= awaited[index][1]:
                del awaited[index]
            if queue and index not in awaited:
                barrier, goes_on = queue.pop(0)
                if not goes_on:
                    awaited[index] = (barrier, (arrived[barrier] // sizes[barrier] + 1) * sizes[barrier])
                arrived[barrier] += 1
    if awaited:
        raise InexpressibleError("its verdict counts executions that go on past barriers which, in PTX, deadlock")
    return sizes


def assembly(text: str, outputs: str = "", *inputs: str) -> str:
    return f'asm volatile("{text}" : {outputs} : {", ".join(inputs)} : "memory");'


class Translation:
    def __init__(self, test: Test) -> None:
        self.test = test
        for mnemonic, _ in (instruction for thread in test.threads for instruction in thread.code):
            if mnemonic.startswith("fence.proxy.") and mnemonic != "fence.proxy.alias":
                raise InexpressibleError("PTX has no fence for the surface, texture or constant proxy")
        self.barrier_sizes = barrier_sizes(test)
        names = {name for name, _ in accesses(test)} | {name for name in test.observed() if ":" not in name}
        self.addresses = sorted({test.virtual_address(name) for name in names})
        self.locations = sorted({test.location(name) for name in names})
        self.backings = [backing_of(test, location) for location in self.locations]

    def slot(self, name: str) -> int:
        return self.addresses.index(self.test.virtual_address(name))

    def access(self, mnemonic: str, operands: list[str]) -> str:
        opcode = mnemonic.split(".")[0]
        if opcode in ("st", "sust"):
            at = f"m.at[{self.slot(operands[0])}]"
            if opcode == "sust":
                return assembly("sust.b.1d.b32.trap [%0, {0}], {%1};", "", f'"l"({at}.surface)', f'"r"({operands[1]})')
            return assembly(f"{mnemonic}.b32 [%0], %1;", "", f'"l"({at}.pointer)', f'"r"({operands[1]})')
        result, at = f'"=r"({operands[0]})', f"m.at[{self.slot(operands[1])}]"
        if opcode == "ld":
            return assembly(f"{mnemonic}.b32 %0, [%1];", result, f'"l"({at}.pointer)')
        if opcode == "suld":
            return assembly("suld.b.1d.b32.trap {%0}, [%1, {0}];", result, f'"l"({at}.surface)')
        return assembly(
            "{.reg .b32 a, b, c; tex.1d.v4.s32.s32 {%0, a, b, c}, [%1, {0}];}", result, f'"l"({at}.texture)'
        )

    def update(self, mnemonic: str, operands: list[str]) -> str:
        opcode, order, scope, operation = mnemonic.split(".")
        result, name, *values = operands if opcode == "atom" else ["unused", *operands]
        if operation == "sub":
            operation, values = "add", [f"-({values[0]})"]
        if operation in ("mul", "div"):
            raise InexpressibleError(f"PTX has no atomic {operation}")
        form = f"{order}.{scope}.{operation}.{'s32' if operation in ('add', 'min', 'max') else 'b32'}"
        inputs = [f'"l"(m.at[{self.slot(name)}].pointer)', *(f'"r"({value})' for value in values)]
        # `red` cannot acquire, so one that does is an `atom`.
        if opcode == "red" and order in ("relaxed", "release"):
            return assembly(f"red.{form} [%0], %1;", "", *inputs)
        return assembly(f"atom.{form} %0, [%1], %2{', %3' * (len(values) - 1)};", f'"=r"({result})', *inputs)

    def statement(self, thread: Thread, prefix: str, mnemonic: str, operands: list[str]) -> str:
        opcode = mnemonic.split(".")[0]
        if mnemonic.endswith(":"):
            return f"{prefix}{mnemonic};"
        if mnemonic in ("ld", "mov"):
            return f"{operands[0]} = {operands[1]};"
        if mnemonic in ARITHMETIC:
            return f"{operands[0]} = {operands[1]} {ARITHMETIC[mnemonic]} {operands[2]};"
        if mnemonic in COMPARISONS:
            return f"if ({operands[0]} {COMPARISONS[mnemonic]} {operands[1]}) goto {prefix}{operands[2]};"
        if mnemonic == "goto":
            return f"goto {prefix}{operands[0]};"
        if opcode in ("fence", "membar"):
            return assembly(f"{mnemonic};")
        if opcode == "bar":
            threads = 32 * self.barrier_sizes[thread.gpu, thread.cta, operands[0]]
            return assembly(f"barrier.{mnemonic.split('.')[-1]} %0, {threads};", "", f'"r"({operands[0]})')
        if opcode in ("atom", "red"):
            return self.update(mnemonic, operands)
        if opcode in PROXY_OF:
            return self.access(mnemonic, operands)
        raise ValueError(f"cannot read `{mnemonic}`")

    def thread_lines(self, index: int) -> list[str]:
        thread, threads = self.test.threads[index], self.test.threads
        warp = sum((other.gpu, other.cta) == (thread.gpu, thread.cta) for other in threads[:index])
        results = {
            slot: name.split(":")[1] for slot, name in enumerate(self.test.observed()) if name.startswith(f"P{index}:")
        }
        registers = {word for _, operands in thread.code for word in operands if is_register(word)} | set(
            results.values()
        )
        return [
            f"  if (gpu == {thread.gpu} && blockIdx.x == {thread.cta} && threadIdx.x == {32 * warp}) {{",
            *(f"    int {name} = {thread.registers.get(name, 0)};" for name in sorted(registers | {"unused"})),
            *(f"    {self.statement(thread, f'P{index}_', *instruction)}" for instruction in thread.code),
            *(f"    m.results[{slot}] = {name};" for slot, name in results.items()),
            "    return;",
            "  }",
        ]

    def kernel(self, name: str) -> str:
        body = [line for index in range(len(self.test.threads)) for line in self.thread_lines(index)]
        return "\n".join([f"__global__ void {name}(Memory m, int gpu) {{", *body, "}"])

    def description(self, name: str) -> str:
        """An initializer of litmus_host.cuh's Test."""
        test = self.test
        warps = max(Counter((thread.gpu, thread.cta) for thread in test.threads).values())
        shape = f"{1 + max(t.gpu for t in test.threads)}, {1 + max(t.cta for t in test.threads)}, {32 * warps}"
        locations = ", ".join(
            f"{{{backing}, {test.memory.get(it, 0)}}}"
            for it, backing in zip(self.locations, self.backings, strict=True)
        )
        textures = {test.virtual_address(it) for it, proxy in accesses(test) if proxy == "texture"}
        addresses = ", ".join(
            f"{{{self.locations.index(test.location(it))}, {int(it in textures)}}}" for it in self.addresses
        )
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
