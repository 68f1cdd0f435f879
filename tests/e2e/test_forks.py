"""Children of `fork`. The error code is the one that an H100 gives."""

import pytest
from harness import COULD_NOT, FOUND_ERRORS, PROGRAMS, nvcc


@pytest.fixture(scope="module")
def forks():
    return nvcc(PROGRAMS / "forks.cu")


@pytest.mark.parametrize("ending", ["exit", "_exit"])
@pytest.mark.parametrize("verb", ["check", "run"])
def test_an_early_child_has_a_device_of_its_own(heddle, forks, verb, ending):
    result = heddle.reporting(verb, forks, "before", ending)
    assert (result.stdout, result.status, result.report["verdict"]) == ("child: 0\nparent: 1\n", 0, "clean")


def test_its_race_is_found_and_replays(heddle, forks):
    result = heddle.check(forks, "before", "race")
    [race] = result.errors
    assert (result.status, race["kernel"]) == (FOUND_ERRORS, "clash(int*)")
    assert [error["cause"] for error in heddle.reporting("replay", race["witness"]).errors] == [race["cause"]]


@pytest.mark.parametrize("ending", ["crash", "alarm"])
def test_its_sudden_end_is_never_clean(heddle, forks, ending):
    result = heddle.check(forks, "before", ending)
    assert result.status == COULD_NOT and "crashed, called _exit" in result.stderr


def test_a_late_child_cannot_use_cuda(heddle, forks):
    result = heddle.check(forks, "after", "exit")
    assert (result.stdout, result.status) == ("child: 3\nparent: 1\n", COULD_NOT)
    assert "fork before the first call" in result.stderr


def test_a_child_that_outlives_its_parent_is_never_clean(heddle, forks, tmp_path):
    result = heddle.check(forks, "orphan", cwd=tmp_path)
    (tmp_path / "go").touch()
    assert result.status == COULD_NOT and "a child of the program is still running" in result.stderr
