"""Reads Dartagnan's PTX litmus format."""

import re
from dataclasses import dataclass, field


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

    def location(self, name: str) -> str:
        return self.location(self.aliases[name][1]) if name in self.aliases else name

    def virtual_address(self, name: str) -> str:
        """The name whose mapping `name` goes through. Only a generic alias has a mapping of its own."""
        proxy, target = self.aliases.get(name, ("generic", ""))
        return name if proxy == "generic" else self.virtual_address(target)

    def observed(self) -> list[str]:
        """The registers and locations that the clause mentions."""
        return sorted(set(re.findall(r"P\d+:\w+|[A-Za-z_]\w*", self.clause)) - {"not", "true", "false"})

    def holds(self, final_states: list[dict[str, int]]) -> bool:
        truths = [Clause(self.clause, state).disjunction() for state in final_states]
        return {"exists": any(truths), "~exists": not any(truths), "forall": all(truths)}[self.quantifier]


class Clause:
    """Evaluates a final condition in one state, by recursive descent."""

    def __init__(self, text: str, state: dict[str, int]) -> None:
        self.tokens: list[str] = re.findall(r"/\\|\\/|[=!]=|[=~()]|P\d+:\w+|-?\w+", text)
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
        return (left == right) != (relation == "!=")

    def value(self) -> int:
        token = self.tokens.pop(0)
        return self.state[token] if token in self.state else int(token, 0)


def parse_threads(table: str) -> list[Thread]:
    head, *rows = (row.split("|") for row in table.split(";") if row.strip())
    threads = []
    for cell in head:
        if not (place := re.search(r"cta\s*(\d+)\s*,\s*gpu\s*(\d+)", cell)):
            raise ValueError(f"cannot read the thread `{cell.strip()}`")
        threads.append(Thread(cta=int(place[1]), gpu=int(place[2])))
    for row in rows:
        for thread, cell in zip(threads, row, strict=False):
            if words := cell.replace(",", " ").split():
                thread.code.append((words[0], words[1:]))
    return threads


def parse(text: str) -> Test:
    text = re.sub(r'"[^"]*"|\(\*.*?\*\)', "", text, flags=re.DOTALL)
    if not (parts := re.search(r"\{(.*?)\}(.*?)(~\s*exists|exists|forall)(.*)", text, re.DOTALL)):
        raise ValueError("expected `{ initial state }`, the threads and a final clause")
    clause = re.sub(r"\bP?(\d+)\s*:\s*", r"P\1:", parts[4])
    test = Test(parse_threads(parts[2]), {}, {}, re.sub(r"\s", "", parts[3]), clause)
    for entry in filter(None, map(str.strip, parts[1].split(";"))):
        if match := re.fullmatch(r"P?(\d+)\s*:\s*(\w+)\s*=\s*(-?\d+)", entry):
            test.threads[int(match[1])].registers[match[2]] = int(match[3])
        elif match := re.fullmatch(r"(\w+)\s*=\s*(-?\d+)", entry):
            test.memory[match[1]] = int(match[2])
        elif match := re.fullmatch(r"(\w+)\s*@\s*(\w+)\s+aliases\s+(\w+)", entry):
            test.aliases[match[1]] = (match[2], match[3])
        else:
            raise ValueError(f"cannot read the initial value `{entry}`")
    return test
