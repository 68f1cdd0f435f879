"""Compares matrix instructions with an H100's results. docs/matrices.md describes the method."""

import pytest
from harness import BUILD, execute

from tools.differential import matrix, record_units

RECORDED = record_units.load()["matrix"]


def agrees(form, output):
    return record_units.digest(output) == RECORDED[form]


def disagreements(kernels, folder, jit):
    ptx, inputs, outputs = (folder / name for name in ("forms.ptx", "inputs", "outputs"))
    ptx.write_text(matrix.module(kernels))
    inputs.write_bytes(matrix.inputs(kernels))
    outcome = execute(BUILD / "tests/differential_runner", "matrix", ptx, inputs, outputs, jit)
    assert outcome.status == 0, outcome.stderr
    return [form for form, output in matrix.split(kernels, outputs.read_bytes()).items() if not agrees(form, output)]


@pytest.mark.parametrize("family", matrix.FAMILIES)
def test_the_interpreter_matches_the_gpu(tmp_path, family):
    assert disagreements(list(family()), tmp_path, "never") == []


def test_compiled_code_matches_the_gpu(tmp_path):
    kernels = [kernel for family in matrix.FAMILIES for kernel in list(family())[::23]]
    assert disagreements(kernels, tmp_path, "always") == []


@pytest.mark.parametrize("values", ["small", "real"])
def test_one_wrong_input_is_noticed(tmp_path, values):
    kernel = matrix.mma(16, 16, "f32.f16.f16.f32", values=values)
    kernel.input = bytes([kernel.input[0] ^ 1]) + kernel.input[1:]
    assert disagreements([kernel], tmp_path, "never") == [kernel.name]
