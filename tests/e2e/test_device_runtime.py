"""Kernels that allocate memory, launch kernels and steer graphs."""

import pytest
from harness import PROGRAMS, nvcc


@pytest.fixture(scope="module")
def program():
    return nvcc(PROGRAMS / "device_runtime.cu", "-arch=sm_90", "-rdc=true")


@pytest.mark.parametrize("command", ["run", "check"])
@pytest.mark.parametrize(
    ("scenario", "output"),
    [
        ("allocate", "128 8128 1 0\n"),
        ("split", "1 1 1 1\n"),
        ("parent", "2200 2202 2204 2326\n"),
        ("impatient", "1 7 0 0\n"),
        ("per_block", "10 10 10 13\n"),
        ("last_block", "0 2 4 126\n"),
        ("loop_in_graph", "6 0 0 0\n"),
    ],
)
def test_correct_use(heddle, program, command, scenario, output):
    getattr(heddle, command)(program, scenario).assert_clean(output)


@pytest.mark.parametrize(
    ("scenario", "cause"),
    [
        ("allocate", "out-of-bounds"),
        ("release", "double-free"),
        ("use_after_free", "use-after-free"),
        ("parent", "unordered-streams"),
        ("impatient", "parent-races-with-child"),
        ("per_block", "parent-races-with-child"),
        ("last_block", "parent-races-with-child"),
    ],
)
def test_mistake(heddle, program, scenario, cause):
    result = heddle.check(program, scenario, "wrong")
    assert result.errors[0]["cause"] == cause, result.stderr


def test_a_static_kernel_keeps_its_name(heddle, program):
    assert heddle.check(program, "use_after_free").errors[0]["kernel"] == "use_after_free()"
