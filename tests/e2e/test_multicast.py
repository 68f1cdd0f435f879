"""Multicast objects and `multimem`."""

import pytest
from harness import PROGRAMS, nvcc


@pytest.fixture(scope="module")
def program():
    return nvcc(PROGRAMS / "multicast.cu", "-arch=sm_90", "-lcuda")


@pytest.mark.parametrize("jit", ["never", "always"])
@pytest.mark.parametrize("command", ["run", "check"])
def test_all_reduce(heddle, program, command, jit):
    getattr(heddle, command)("--devices", 3, "--jit", jit, program).assert_clean()


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ("no_barrier", "launches-do-not-synchronize"),
        ("unicast", "not-a-multicast-address"),
        ("plain_load", "foreign-memory"),
    ],
)
def test_mistake(heddle, program, mistake, cause):
    result = heddle.check("--devices", 3, program, mistake)
    assert {error["cause"] for error in result.errors} == {cause}, result.stderr


def test_memory_that_is_not_bound(heddle, program):
    result = heddle.check("--devices", 3, program, "unbound")
    assert {error["cause"] for error in result.errors} == {"multicast-not-bound"}, result.stderr
