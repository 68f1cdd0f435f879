"""Turns forms into one kernel, in which thread `i` runs every form on case `i`.

A form is PTX whose registers are named `%ROLE_KIND`, as in `add.rz.f32 %d_f32, %a_f32, %b_f32`. Roles `d` to `g` are
results, and the others are columns of operands. Inputs and outputs are rows of one 64-bit word for each case.
"""

import re
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .operands import CASES, column, width_of

ROW_BYTES = 8 * CASES
FORMS_PER_KERNEL = 200
RESULT_ROLES = "defg"

PROLOGUE = """.version 9.0
.target sm_90
.address_size 64
.visible .entry run(.param .u64 inputs, .param .u64 outputs) {
.reg .b64 %in, %out, %offset;
.reg .b32 %case, %block, %threads, %flag;
.reg .b128 %wide;
ld.param.u64 %in, [inputs];
ld.param.u64 %out, [outputs];
mov.u32 %case, %tid.x;
mov.u32 %block, %ctaid.x;
mov.u32 %threads, %ntid.x;
mad.lo.u32 %case, %block, %threads, %case;
mul.wide.u32 %offset, %case, 8;
add.u64 %in, %in, %offset;
add.u64 %out, %out, %offset;"""


@dataclass(frozen=True, order=True)
class Register:
    role: str
    kind: str

    def __str__(self) -> str:
        return f"%{self.role}_{self.kind}"

    @property
    def type(self) -> str:
        return "pred" if self.kind == "p" else f"b{width_of(self.kind)}"

    def load(self, row: int) -> str:
        if self.kind == "p":
            return f"ld.global.b32 %flag, [%in+{row * ROW_BYTES}]; setp.ne.u32 {self}, %flag, 0;"
        return f"ld.global.{self.type} {self}, [%in+{row * ROW_BYTES}];"

    def store(self, row: int) -> str:
        if self.kind == "p":
            return f"selp.b32 %flag, 1, 0, {self}; st.global.b32 [%out+{row * ROW_BYTES}], %flag;"
        return f"st.global.{self.type} [%out+{row * ROW_BYTES}], {self};"


def _registers(form: str) -> list[Register]:
    return sorted({Register(*name) for name in re.findall(r"%(\w)_(\w+)", form)})


def results_of(form: str) -> list[Register]:
    return [register for register in _registers(form) if register.role in RESULT_ROLES]


def inputs_of(form: str) -> list[Register]:
    return [register for register in _registers(form) if register.role not in RESULT_ROLES]


@dataclass(frozen=True)
class Kernel:
    ptx: str
    inputs: bytes
    output_size: int  # the outputs start as zeros
    first_line: int  # of the forms, which have a line each


def build(forms: list[str]) -> Kernel:
    everything = "\n".join(forms)
    inputs = inputs_of(everything)
    lines = PROLOGUE.splitlines()
    lines += [f".reg .{register.type} {register};" for register in _registers(everything)]
    lines += [register.load(row) for row, register in enumerate(inputs)]
    first_line = len(lines) + 1
    rows = 0
    for form in forms:
        stores = [register.store(row) for row, register in enumerate(results_of(form), rows)]
        lines.append(" ".join([form + ";", *stores]))
        rows += len(stores)
    data = b"".join(array("Q", column(register.kind, register.role)).tobytes() for register in inputs)
    return Kernel("\n".join([*lines, "ret;", "}", ""]), data, rows * ROW_BYTES, first_line)


def batches(forms: list[str]) -> list[list[str]]:
    return [forms[start : start + FORMS_PER_KERNEL] for start in range(0, len(forms), FORMS_PER_KERNEL)]


def run(forms: list[str], execute: Callable[[Kernel], bytes]) -> Iterator[tuple[str, bytes]]:
    """Each form with the rows of its results."""
    for batch in batches(forms):
        outputs = execute(build(batch))
        end = 0
        for form in batch:
            start, end = end, end + len(results_of(form)) * ROW_BYTES
            yield form, outputs[start:end]
