"""Undefined values: in registers, through bit operations and padding, and in memory that the host shares."""

import re

import pytest
from harness import PROGRAMS, lines_of, marked_lines, nvcc

SOURCE = PROGRAMS / "undefined_values.cu"
TEXT = SOURCE.read_text()
SCENARIOS = list(dict.fromkeys(re.findall(r'name == "(\w+)"', TEXT)))
MARKED = dict(re.findall(r"// (\w+): ([a-z-]+)$", TEXT, re.M))
VALID = [name for name in SCENARIOS if name.startswith("valid_")]
UNWRITTEN = {
    "tail_never_written": ("24 elements", "elements 40 to 63"),
    "last_never_written": ("element 63", "byte 252"),
    "nothing_written": ("8 bytes", "bytes 0 to 7"),
}
REACH_THE_HOST = [name for name in SCENARIOS if name not in {*MARKED, *VALID, *UNWRITTEN}]


def program(*flags):
    return nvcc(SOURCE, "-arch=compute_90", "--extended-lambda", "-w", "-g", *flags)


@pytest.mark.parametrize("tier", ["never", "always"])
@pytest.mark.parametrize(("scenario", "cause"), MARKED.items())
def test_an_unset_variable_is_found_at_its_line(heddle, scenario, cause, tier):
    result = heddle.check("--jit", tier, program(), scenario)
    assert {error["cause"] for error in result.errors} == {cause}, result.stderr
    assert lines_of(result.errors[0], SOURCE) & marked_lines(SOURCE, f"// {scenario}:"), result.stderr


@pytest.mark.parametrize("scenario", REACH_THE_HOST)
def test_a_computed_value_is_found_where_it_reaches_the_host(heddle, scenario):
    result = heddle.check(program(), scenario)
    assert [error["cause"] for error in result.errors] == ["undefined-value-reaches-host"], result.stderr


@pytest.mark.parametrize("scenario", [*MARKED, "low_byte", "sine"])
def test_unoptimized_code_has_the_same_mistakes(heddle, scenario):
    result = heddle.check(program("-G"), scenario)
    assert {error["kind"] for error in result.errors} == {"uninitialized-read"}, result.stderr


@pytest.mark.parametrize("flags", [(), ("-G",)], ids=["optimized", "debug"])
@pytest.mark.parametrize("scenario", VALID)
def test_correct_code_has_no_finding(heddle, scenario, flags):
    result = heddle.check(program(*flags), scenario)
    result.assert_clean()
    assert result.warnings == [], result.stderr


@pytest.mark.parametrize(("scenario", "phrases"), UNWRITTEN.items())
def test_one_warning_says_what_was_never_written(heddle, scenario, phrases):
    result = heddle.check(program(), scenario)
    result.assert_clean()
    [warning] = result.warnings
    assert warning["cause"] == "copy-of-unwritten-memory"
    assert phrases[0] in warning["message"] and phrases[1] in warning["why"], result.stderr


@pytest.mark.parametrize("use", ["*out = *in * 2;", "if (*in) *out = 1;", "*in *= 2;"])
def test_the_advice_names_the_allocation_that_lacks_a_value(heddle, tmp_path, use):
    source = tmp_path / "forgotten.cu"
    source.write_text(
        f"__global__ void kernel(int* in, int* out) {{ {use} }}\n"
        "int main() {\n"
        "  int *input, *output, result;\n"
        "  cudaMalloc(&input, 4);\n"
        "  cudaMalloc(&output, 4);\n"
        "  kernel<<<1, 1>>>(input, output);\n"
        "  for (int* from : {input, output}) cudaMemcpy(&result, from, 4, cudaMemcpyDeviceToHost);\n"
        "}\n"
    )
    result = heddle.check(source)
    (error,) = result.errors
    assert error["help"].startswith("give `input` a value first")
    assert 4 in lines_of(error, source)
