"""Spells one thread of a litmus test in PTX, instruction for instruction, so that no compiler removes a dependency."""

import re
from collections import Counter
from dataclasses import dataclass

from litmus import Test, Thread

ARITHMETIC = {"add": "s32", "sub": "s32", "mul": "lo.s32", "div": "s32", "and": "b32", "or": "b32", "xor": "b32"}
BRANCHES = {"beq", "bne", "blt", "ble", "bgt", "bge"}
PROXY_OF = {
    **dict.fromkeys(("ld", "st", "atom", "red"), "generic"),
    **dict.fromkeys(("suld", "sust", "suatom", "sured"), "surface"),
    "cold": "constant",
    "tld": "texture",
}
ORDERS = {
    "ld": {"weak", "relaxed", "acquire"},
    "st": {"weak", "relaxed", "release"},
    "atom": {"relaxed", "acquire", "release", "acq_rel"},
    "red": {"relaxed", "acquire", "release", "acq_rel"},
    "sured": {"relaxed"},
}
NAMED_BARRIERS = 16


class InexpressibleError(Exception):
    """No PTX does what the test describes."""


def is_register(word: str) -> bool:
    return re.fullmatch(r"r\d+", word) is not None


def accesses(thread: Thread) -> list[tuple[str, str]]:
    """The name and the proxy of each."""
    found = []
    for mnemonic, operands in thread.code:
        opcode = mnemonic.split(".")[0]
        if "." in mnemonic and opcode in PROXY_OF:
            found.append((operands[0 if opcode in ("st", "sust", "red", "sured") else 1], PROXY_OF[opcode]))
    return found


@dataclass(frozen=True, order=True)
class Barrier:
    """Threads meet if all of this is equal."""

    gpu: int
    cta: int
    instance: str
    logical_id: str
    quorum: str


def barrier_of(thread: Thread, operands: list[str]) -> Barrier:
    def fixed(word: str) -> str:
        if not is_register(word):
            return word
        assigned = [(mnemonic, it) for mnemonic, it in thread.code if it[:1] == [word] and mnemonic not in BRANCHES]
        if not assigned:
            return str(thread.registers.get(word, 0))
        if len(assigned) > 1 or assigned[0][0] != "ld":
            raise InexpressibleError("a PTX barrier must know its thread count, which here depends on a value read")
        return fixed(assigned[0][1][1])

    instance, logical_id, quorum = (*map(fixed, operands), "", "")[:3]
    return Barrier(thread.gpu, thread.cta, instance, logical_id, quorum)


def barrier_sizes(test: Test) -> dict[Barrier, int]:
    """How many threads each waits for."""
    users = Counter(
        barrier
        for thread in test.threads
        for barrier in {barrier_of(thread, operands) for name, operands in thread.code if name.startswith("bar.")}
    )
    sizes = {barrier: int(barrier.quorum or count) for barrier, count in users.items()}
    if any(sizes[barrier] < count for barrier, count in users.items()):
        raise InexpressibleError("no PTX barrier lets latecomers through once a quorum has met")
    if len(sizes) > NAMED_BARRIERS:
        raise InexpressibleError(f"PTX has {NAMED_BARRIERS} barriers")
    return sizes


class ThreadText:
    """An address is in the register `PROXY_NAME`, and `t`, `u`, `v` and `p` are scratch."""

    def __init__(self, test: Test, thread: Thread) -> None:
        self.test = test
        self.thread = thread
        self.barriers = barrier_sizes(test)

    def lines(self) -> list[str]:
        return [self.instruction(mnemonic, operands) for mnemonic, operands in self.thread.code]

    def instruction(self, mnemonic: str, operands: list[str]) -> str:
        opcode = mnemonic.split(".")[0]
        if mnemonic.endswith(":"):
            return mnemonic
        if mnemonic in ("ld", "mov"):
            return f"mov.s32 {', '.join(operands)};"
        if mnemonic in ARITHMETIC:
            return f"{mnemonic}.{ARITHMETIC[mnemonic]} {', '.join(operands)};"
        if mnemonic in BRANCHES:
            return f"setp.{mnemonic[1:]}.s32 p, {operands[0]}, {operands[1]}; @p bra {operands[2]};"
        if mnemonic == "goto":
            return f"bra {operands[0]};"
        if opcode in ("fence", "membar"):
            return self.fence(mnemonic)
        if opcode == "bar":
            barrier = barrier_of(self.thread, operands)
            number = sorted(self.barriers).index(barrier)
            return f"barrier.{mnemonic.split('.')[-1]} {number}, {32 * self.barriers[barrier]};"
        if opcode in PROXY_OF:
            return self.access(mnemonic.split("."), operands)
        raise ValueError(f"cannot read `{mnemonic}`")

    def fence(self, mnemonic: str) -> str:
        proxy = mnemonic.removeprefix("fence.proxy.")
        if proxy not in PROXY_OF.values():
            return f"{mnemonic};"
        # Such a fence acts only on its own cta's accesses through that proxy.
        neighbours = [it for it in self.test.threads if (it.gpu, it.cta) == (self.thread.gpu, self.thread.cta)]
        if proxy != "generic" and any(used == proxy for thread in neighbours for _, used in accesses(thread)):
            raise InexpressibleError("PTX has no fence for the surface, texture or constant proxy")
        return ""

    def access(self, parts: list[str], operands: list[str]) -> str:
        opcode, order, *rest = parts
        if opcode == "suatom" or order not in ORDERS.get(opcode, {"weak"}):
            raise InexpressibleError(f"PTX has no `{opcode}.{order}`")
        if opcode in ("atom", "red", "sured"):
            return self.update(parts, operands)
        how = "weak" if order == "weak" else f"{order}.{rest[0] if rest else 'sys'}"
        first, second = operands
        return {
            "ld": f"ld.{how}.s32 {first}, [generic_{second}];",
            "st": f"st.{how}.s32 [generic_{first}], {second};",
            "cold": f"cvta.to.const.u64 address, constant_{second}; ld.const.s32 {first}, [address];",
            "tld": f"tex.1d.v4.s32.s32 {{{first}, t, u, v}}, [texture_{second}, {{0}}];",
            "suld": f"suld.b.1d.b32.trap {{{first}}}, [surface_{second}, {{0}}];",
            "sust": f"mov.s32 t, {second}; sust.b.1d.b32.trap [surface_{first}, {{0}}], {{t}};",
        }[opcode]

    def update(self, parts: list[str], operands: list[str]) -> str:
        opcode, order, scope, operation = parts
        result, name, *values = operands if opcode == "atom" else ["u", *operands]
        if operation in ("mul", "div") or (opcode, operation) == ("sured", "xor"):
            raise InexpressibleError(f"PTX has no `{opcode}.{operation}`")
        text = f"{'neg' if operation == 'sub' else 'mov'}.s32 t, {values.pop()}; "
        operation = "add" if operation == "sub" else operation
        kind = "s32" if operation in ("add", "min", "max") else "b32"
        if opcode == "sured":
            return f"{text}sured.b.{operation}.1d.{kind}.trap [surface_{name}, {{0}}], t;"
        inputs = ", ".join([f"[generic_{name}]", *values, "t"])
        # `red` cannot acquire, so one that does is an `atom`.
        if opcode == "red" and order in ("relaxed", "release"):
            return f"{text}red.{order}.{scope}.{operation}.{kind} {inputs};"
        return f"{text}atom.{order}.{scope}.{operation}.{kind} {result}, {inputs};"
