"""Seeded operands: a column of values for each kind of number and each role in an instruction.

Columns `a`, `b` and `c` go together: `a` and `b` first meet in every pair of edge values, and then in values that
round, cancel and underflow with each other. Columns `u` and `v` are for conversions and functions of one value.
"""

import functools
import random
from dataclasses import dataclass

CASES = 2048


class Source:
    """Uses only `random()`, whose sequence Python keeps from one release to the next."""

    def __init__(self, seed: str) -> None:
        self._next = random.Random(seed).random

    def between(self, low: int, high: int) -> int:
        return low + int(self._next() * (high - low + 1))

    def choice(self, values: list[int]) -> int:
        return values[self.between(0, len(values) - 1)]

    def bits(self, count: int) -> int:
        return (self.between(0, 2**32 - 1) << 32 | self.between(0, 2**32 - 1)) % (1 << count)

    def pattern(self, count: int) -> int:
        """Random bits that often end on, or next to, a tie for some rounding."""
        cut = self.between(0, count - 1)
        tie = (self.bits(count) >> cut | 1) << cut
        return self.choice([self.bits(count), self.bits(count), tie, tie, tie - 1, tie + 1]) % (1 << count)


@dataclass(frozen=True)
class Integer:
    width: int

    def edges(self) -> list[int]:
        top, half = 1 << (self.width - 1), 1 << (self.width // 2)
        magnitudes = [0, 1, 2, 7, 127, 128, 255, 256, half // 2 - 1, half // 2, half - 1, half]
        magnitudes += [top >> 8, top // 255 * 127, top - 2, top - 1]
        return magnitudes + [value ^ (2 * top - 1) for value in magnitudes]

    def landmarks(self) -> list[int]:
        near_powers = [(1 << n) + step for n in range(self.width) for step in (-1, 0, 1)]
        return near_powers + [-value % (1 << self.width) for value in near_powers]

    def lone(self, source: Source) -> int:
        value = source.pattern(source.choice([self.width, source.between(1, self.width)]))
        return source.choice([value, -value]) % (1 << self.width)

    def triple(self, source: Source) -> list[int]:
        return [self.lone(source) for _ in "abc"]


@dataclass(frozen=True)
class Float:
    exponent_bits: int
    mantissa_bits: int

    @property
    def width(self) -> int:
        return 1 + self.exponent_bits + self.mantissa_bits

    @property
    def bias(self) -> int:
        return (1 << (self.exponent_bits - 1)) - 1

    @property
    def sign(self) -> int:
        return 1 << (self.width - 1)

    @property
    def infinity(self) -> int:
        return self.power(self.bias + 1)

    def power(self, exponent: int) -> int:
        return min(max(exponent + self.bias, 0), 2 * self.bias + 1) << self.mantissa_bits

    def value(self, bits: int) -> float:
        magnitude = bits % self.sign
        field, mantissa = divmod(magnitude, 1 << self.mantissa_bits)
        if magnitude >= self.infinity:
            size = float("nan" if mantissa else "inf")
        else:
            size = ((field > 0) + mantissa / (1 << self.mantissa_bits)) * 2.0 ** (max(field, 1) - self.bias)
        return -size if bits & self.sign else size

    def edges(self) -> list[int]:
        normal, one, quiet = 1 << self.mantissa_bits, self.power(0), 1 << (self.mantissa_bits - 1)
        magnitudes = [0, 1, normal - 1, normal, normal + 1, 2 * normal - 1, self.power(-1), one - 1, one, one + 1]
        magnitudes += [self.power(1) + quiet, self.power(self.bias), self.infinity - 1, self.infinity]
        magnitudes += [one - 2, self.infinity + 1, self.sign - 9]  # the last is the NaN that `fma.oob` looks for
        return magnitudes + [value | self.sign for value in magnitudes]

    def landmarks(self) -> list[int]:
        """The ends of every integer type and float format, and halves that round to integers."""
        ends = [-150, -149, -134, -133, -127, -126, -25, -24, -17, -16, -14, -10, -9, -6, -1, 0, 1, 2, 7, 8, 9, 15, 16]
        ends += [23, 24, 31, 32, 52, 63, 64, 126, 127, 128]
        below = [
            1 << n
            for n in range(self.mantissa_bits)
            if self.mantissa_bits - n in (1, 2, 3, 4, 5, 8, 9, 11, 12, 24, 25, 26)
        ]
        magnitudes = {(self.power(n) + step) % self.sign for n in ends for step in [0, 1, -1] + [-x for x in below]}
        return self.edges() + [value | sign for value in sorted(magnitudes) for sign in (0, self.sign)]

    def _number(self, source: Source, exponent: int) -> int:
        return source.choice([0, self.sign]) | self.power(min(exponent, self.bias)) | source.pattern(self.mantissa_bits)

    def _exponent(self, source: Source) -> int:
        return source.choice([source.between(-reach, reach) for reach in (3, 8, min(34, self.bias), self.bias)])

    def lone(self, source: Source) -> int:
        return self._number(source, self._exponent(source))

    def triple(self, source: Source) -> list[int]:
        reach = self.mantissa_bits + 2
        first = self._exponent(source)
        near = source.between(-reach, reach)
        second = source.choice([first, first + near, near, near - self.bias - first, near + self.bias + first])
        third = first + second + source.choice([0, 1, source.between(-3 * reach, reach)])
        return [self._number(source, exponent) for exponent in (first, second, third)]


FLOATS = {"f16": Float(5, 10), "bf16": Float(8, 7), "f32": Float(8, 23), "f64": Float(11, 52)}
NUMBERS: dict[str, Integer | Float] = {f"i{width}": Integer(width) for width in (8, 16, 32, 64)} | FLOATS
# Shift counts and bit positions, by how far an instruction lets them range.
COUNTS = {
    "n5": list(range(32)),
    "n8": [*range(67), 127, 128, 255],
    "n": [*range(67), 255, 256, 257, 2**16, 2**31, 2**32 - 1],
    "offset": [value % 2**32 for value in range(-12, 13)],
    "p": [0, 1],
}


def width_of(kind: str) -> int:
    return NUMBERS[kind].width if kind in NUMBERS else 32


@functools.cache
def _triples(kind: str) -> list[list[int]]:
    number, source = NUMBERS[kind], Source(kind)
    edges = number.edges()
    triples = [[a, b, source.choice([source.choice(edges), 0])] for a in edges for b in edges]
    return triples + [number.triple(source) for _ in range(CASES - len(triples))]


@functools.cache
def column(kind: str, role: str) -> list[int]:
    source = Source(kind + role)
    if kind in COUNTS:
        return [source.choice(COUNTS[kind]) for _ in range(CASES)]
    if kind.endswith("x2"):
        halves = column(kind.removesuffix("x2"), role)
        return [high << 16 | low for high, low in zip(reversed(halves), halves, strict=True)]
    if role in "abc":
        return [triple["abc".index(role)] for triple in _triples(kind)]
    landmarks = NUMBERS[kind].landmarks()
    values = landmarks + [NUMBERS[kind].lone(source) for _ in range(CASES - len(landmarks))]
    return values if role == "u" else values[::-1]
