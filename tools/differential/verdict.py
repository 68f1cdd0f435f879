"""What is kept of a form's results, and when two sets of results agree."""

import hashlib
import math
import re
from array import array
from collections.abc import Callable

from .kernel import inputs_of, results_of
from .operands import FLOATS, Float, column

# Forms that give a NaN exactly when the GPU does, but not always the same NaN.
ANY_NAN = re.compile(
    r"(add|sub|mul|fma|mad)(\.rn)?(\.ftz)?\.f32 "
    r"|(abs|neg)(\.ftz)?\.f32 "
    r"|(add|sub|mul|fma|mad|div|min|max|abs|neg)(\.r.)?\.f64 "
    r"|cvt\S*\.(b?f16\.f64|f64\.f16) "
)


def digest(form: str, results: bytes) -> str:
    if ANY_NAN.match(form):
        number = FLOATS[results_of(form)[0].kind]
        sign, infinity = number.sign, number.infinity
        results = array("Q", [x if x % sign <= infinity else sign - 1 for x in array("Q", results)]).tobytes()
    return hashlib.blake2b(results, digest_size=8).hexdigest()


def is_approximate(form: str) -> bool:
    return ".approx" in form or ".full" in form


def _ulp(number: Float, value: float) -> float:
    exponent = max(math.frexp(value)[1] - 1, 1 - number.bias) if value else 1 - number.bias
    return 2.0 ** (exponent - number.mantissa_bits)


def _sinusoid_error(x: float) -> float:
    return 2**-20.5 if abs(x) <= 2 * math.pi else 2**-14.7 if abs(x) <= 100 * math.pi else math.inf


# PTX's stated error, from the first operand, the result and its unit in the last place.
STATED_ERRORS: dict[str, Callable[[float, float, float], float]] = {
    "div.f32": lambda x, y, ulp: 2 * ulp,
    "rcp.f32": lambda x, y, ulp: ulp,
    "sqrt.f32": lambda x, y, ulp: y * 2**-23,
    "rsqrt.f32": lambda x, y, ulp: y * 2**-22.9,
    "sin.f32": lambda x, y, ulp: _sinusoid_error(x),
    "cos.f32": lambda x, y, ulp: _sinusoid_error(x),
    "lg2.f32": lambda x, y, ulp: max(y, 1) * 2**-22,
    "ex2.f32": lambda x, y, ulp: 2 * ulp,
    "tanh.f32": lambda x, y, ulp: y * 2**-11,
    "tanh.f16": lambda x, y, ulp: 2**-10.987,
    "tanh.bf16": lambda x, y, ulp: 2**-8,
    "ex2.f16": lambda x, y, ulp: max(y * 2**-9.9, ulp),  # no relative bound can hold among subnormals
    "ex2.bf16": lambda x, y, ulp: y * 2**-7,
    # PTX states none for these. The flushing ones have only the upper word, whose last place is 2^32 units.
    "rsqrt.f64": lambda x, y, ulp: ulp,
    "rcp.ftz.f64": lambda x, y, ulp: 2**32 * ulp,
    "rsqrt.ftz.f64": lambda x, y, ulp: 2**32 * ulp,
}


def _elements(kind: str, words: list[int]) -> list[int]:
    return [half for word in words for half in divmod(word, 2**16)] if kind.endswith("x2") else words


def beyond_stated_error(form: str, results: bytes, recorded: bytes) -> list[str]:
    """Describes the cases in which an approximate form is too far from the GPU."""
    first = inputs_of(form)[0]
    scalar = first.kind.removesuffix("x2")
    number = FLOATS[scalar]
    stated_error = STATED_ERRORS[form.split(".")[0] + (".ftz.f64" if ".ftz.f64" in form else "." + scalar)]
    columns = (column(first.kind, first.role), list(array("Q", results)), list(array("Q", recorded)))
    failures = []
    for operand, ours, theirs in zip(*(_elements(first.kind, words) for words in columns), strict=True):
        x, y, expected = map(number.value, (operand, ours, theirs))
        close = math.isfinite(y - expected) and abs(y - expected) <= stated_error(
            x, abs(expected), _ulp(number, expected)
        )
        special = x == 0 or not math.isfinite(x) or y == expected  # for these, the sign of a zero matters too
        if ours != theirs and (special or not close):
            failures.append(f"{operand:#x} gives {ours:#x}, not {theirs:#x}")
    return failures
