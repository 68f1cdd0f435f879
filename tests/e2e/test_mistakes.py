"""Each mistake is reported with its cause, at its line."""

import re

import pytest
from harness import PROGRAMS, lines_of, marked_lines, nvcc

SOURCE = PROGRAMS / "mistakes.cu"
MISTAKES = re.findall(r"// (\w+): ([a-z-]+)$", SOURCE.read_text(), re.M)


@pytest.mark.parametrize(("scenario", "cause"), MISTAKES)
def test_the_mistake_is_found(heddle, scenario, cause):
    result = heddle.check(nvcc(SOURCE, "-arch=compute_90"), scenario)
    first = result.errors[0]
    assert first["cause"] == cause, result.stderr
    assert lines_of(first, SOURCE) & marked_lines(SOURCE, f"// {scenario}:"), result.stderr
