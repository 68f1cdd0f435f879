"""Runs every recorded instruction form through the engine. docs/internals/instructions.md describes the method."""

import re
from array import array

import pytest
from harness import BUILD, execute

from tools.differential import kernel, recording, table
from tools.differential.operands import CASES, FLOATS, column

FAMILIES = recording.Recording.load().families
RECORDED = {form: summary for forms in FAMILIES.values() for form, summary in forms.items()}

# ptxas 13.0 folds these to -1. The manual, heddle, and the GPU when the position is in a register, all give the sign.
MISCOMPILED = {"bfe.s32 %d_i32, %u_i32, 40, 5", "bfe.s32 %d_i32, %u_i32, 40, 32"}


@pytest.fixture
def results(tmp_path):
    def run(forms, jit="never"):
        def run_kernel(built):
            ptx, inputs, outputs = (tmp_path / name for name in ("forms.ptx", "inputs", "outputs"))
            ptx.write_text(built.ptx)
            inputs.write_bytes(built.inputs)
            outputs.write_bytes(bytes(built.output_size))
            outcome = execute(BUILD / "tests/differential_runner", "forms", ptx, inputs, outputs, CASES, jit)
            assert outcome.status == 0, outcome.stderr
            return outputs.read_bytes()

        return dict(kernel.run(list(forms), run_kernel))

    return run


def disagreements(results):
    found = {form: recording.disagreement(form, rows, RECORDED[form]) for form, rows in results.items()}
    return {form: reason for form, reason in found.items() if bool(reason) != (form in MISCOMPILED)}


@pytest.mark.parametrize("jit", ["never", "always"])
@pytest.mark.parametrize("family", FAMILIES)
def test_results_match_the_gpu(results, family, jit):
    assert disagreements(results(FAMILIES[family], jit)) == {}


@pytest.mark.parametrize("role", "abcu")
def test_a_result_may_replace_an_input(results, role):
    originals = {}
    for form in RECORDED:
        result = kernel.results_of(form)[0]
        replaced = [
            register for register in kernel.inputs_of(form) if (register.role, register.type) == (role, result.type)
        ]
        if replaced and ";" not in form:
            in_place = re.sub(rf"{replaced[0]}\b", str(result), form)
            originals[f"mov.{result.type} {result}, {replaced[0]}; {in_place}"] = form
    assert disagreements({originals[form]: rows for form, rows in results(originals).items()}) == {}


@pytest.mark.parametrize(
    ("form", "change"), [("add.f32 %d_f32, %a_f32, %b_f32", 1), ("ex2.approx.f32 %d_f32, %u_f32", 8)]
)
def test_one_slightly_wrong_result_is_noticed(results, form, change):
    words = array("Q", results([form])[form])
    last_ordinary = max(case for case, word in enumerate(words) if 0x3000_0000 < word < 0x5000_0000)
    words[last_ordinary] += change
    assert form in disagreements({form: words.tobytes()})


@pytest.mark.parametrize("jit", ["never", "always"])
def test_nans_are_the_same_on_every_processor(results, jit):
    """Where they are not the GPU's, they follow src/isa/arithmetic/nans.h."""
    pattern = r"(add|sub|mul|fma)(\.rn)?\.f32 |(add|sub|mul|fma|div|sqrt)(\.r.)?\.f64 "
    forms = [form for form in RECORDED if re.fullmatch(rf"({pattern})%d_f..(, %[abcu]_f..)+", form)]
    seen = set()
    for form, rows in results(forms, jit).items():
        number = FLOATS[kernel.results_of(form)[0].kind]
        quiet = 1 << (number.mantissa_bits - 1)
        inputs = [column(register.kind, register.role) for register in kernel.inputs_of(form)]
        for result, *operands in zip(array("Q", rows), *inputs, strict=True):
            if result % number.sign > number.infinity:
                nans = [word | quiet for word in operands if word % number.sign > number.infinity]
                assert result in (nans or [number.sign | number.infinity | quiet]), (form, operands)
                seen.add((number.sign, bool(nans)))
    assert len(seen) == 4


def test_every_arithmetic_opcode_is_recorded():
    defined = {name for name, is_arithmetic in table.opcodes(BUILD).items() if is_arithmetic}
    assert defined == set().union(*map(table.opcodes_in, RECORDED))


def test_the_instruction_table_is_current():
    assert table.PAGE.read_text() == table.updated_page(BUILD), "run: python3 -m tools.differential.table"
