"""Reads Dartagnan's PTX litmus format."""

import operator
import re
from dataclasses import dataclass, field

RELATIONS = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
NUMBER = r"-?(?:0x[\da-fA-F]+|\d+)"


def number(text: str) -> int:
    return int(text, 16 if "x" in text else 10)


@dataclass
class Thread:
    cta: int
    gpu: int
    code: list[tuple[str, list[str]]] = field(default_factory=list)  # (mnemonic or `LABEL:`, operands)
    registers: dict[str, int] = field(default_factory=dict)  # initial values


@dataclass
class Test:
    threads: list[Thread]
    memory: dict[str, int]  # initial values
    aliases: dict[str, tuple[str, str]]  # name: (proxy, the name that it aliases)
    quantifier: str
    clause: str  # registers are spelled `P0:r1`
    filter: str  # the clause speaks only of the final states in which this holds

    def location(self, name: str) -> str:
        return self.location(self.aliases[name][1]) if name in self.aliases else name

    def virtual_address(self, name: str) -> str:
        """The name whose mapping `name` goes through. Only a generic alias has a mapping of its own."""
        proxy, target = self.aliases.get(name, ("generic", ""))
        return name if proxy == "generic" else self.virtual_address(target)

    def observed(self) -> list[str]:
        """The registers and locations that the clause mentions."""
        names = re.findall(r"\bP\d+:\w+|\b[A-Za-z_]\w*", f"{self.clause} {self.filter}")
        return sorted(set(names) - {"not", "true", "false"})

    def holds(self, final_states: list[dict[str, int]]) -> bool:
        kept = [state for state in final_states if Clause(self.filter, state).disjunction()]
        truths = [Clause(self.clause, state).disjunction() for state in kept]
        return {"exists": any(truths), "~exists": not any(truths), "forall": all(truths)}[self.quantifier]


class Clause:
    """Evaluates a final condition in one state, by recursive descent."""

    def __init__(self, text: str, state: dict[str, int]) -> None:
        self.tokens: list[str] = re.findall(r"/\\|\\/|[=!<>]=|[=<>~()]|P\d+:\w+|-?\w+", text)
        self.state = state

    def take(self, *tokens: str) -> bool:
        return bool(self.tokens and self.tokens[0] in tokens and self.tokens.pop(0))

    def disjunction(self) -> bool:
        value = self.conjunction()
        while self.take("\\/"):
            value |= self.conjunction()
        return value

    def conjunction(self) -> bool:
        value = self.term()
        while self.take("/\\"):
            value &= self.term()
        return value

    def term(self) -> bool:
        if self.take("~", "not"):
            return not self.term()
        if self.take("("):
            value = self.disjunction()
            self.take(")")
            return value
        if self.tokens[0] in ("true", "false"):
            return self.tokens.pop(0) == "true"
        left, relation, right = self.value(), self.tokens.pop(0), self.value()
        return bool(RELATIONS[relation](left, right))

    def value(self) -> int:
        token = self.tokens.pop(0)
        return self.state[token] if token in self.state else number(token)


def parse_threads(table: str) -> list[Thread]:
    head, *rows = (row.split("|") for row in table.split(";") if row.strip())
    threads = []
    for cell in head:
        if not (place := re.search(r"cta\s*(\d+)\s*,\s*gpu\s*(\d+)", cell)):
            raise ValueError(f"cannot read the thread `{cell.strip()}`")
        threads.append(Thread(cta=int(place[1]), gpu=int(place[2])))
    for row in rows:
        for thread, cell in zip(threads, row, strict=False):
            words = re.sub(r"\s*:", ": ", cell).replace(",", " ").split()
            if words and words[0].endswith(":"):
                thread.code.append((words.pop(0), []))
            if words:
                thread.code.append((words[0], words[1:]))
    return threads


def parse(text: str) -> Test:
    text = re.sub(r'"[^"]*"|\(\*.*?\*\)|/\*.*?\*/|//[^\n]*|\blocations\s*\[.*?\]', "", text, flags=re.DOTALL)
    layout = r"\{(.*?)\}(.*?)(?:\bfilter\b(.*?))?((?:~\s*|\bnot\s+)?\bexists\b|\bforall\b)(.*)"
    if not (parts := re.search(layout, text, re.DOTALL)):
        raise ValueError("expected `{ initial state }`, the threads and a final clause")
    clause, condition = (re.sub(r"\bP?(\d+)\s*:\s*", r"P\1:", it) for it in (parts[5], parts[3] or "true"))
    test = Test(parse_threads(parts[2]), {}, {}, "".join(parts[4].replace("not", "~").split()), clause, condition)
    for entry in filter(None, map(str.strip, parts[1].split(";"))):
        if (match := re.fullmatch(rf"P?(\d+)\s*:\s*(\w+)\s*=\s*({NUMBER})", entry)) and int(match[1]) < len(
            test.threads
        ):
            test.threads[int(match[1])].registers[match[2]] = number(match[3])
        elif match := re.fullmatch(rf"(\w+)\s*=\s*({NUMBER})", entry):
            test.memory[match[1]] = number(match[2])
        elif match := re.fullmatch(r"(\w+)\s*@\s*(\w+)\s+aliases\s+(\w+)", entry):
            test.aliases[match[1]] = (match[2], match[3])
        else:
            raise ValueError(f"cannot read the initial value `{entry}`")
    return test
