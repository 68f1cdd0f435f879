"""Order that rests on kernels, host functions or cudaFree, and kernels that wait for other devices and processes."""

import pytest
from harness import PROGRAMS, assert_names_its_lines, nvcc

SOURCE = PROGRAMS / "between_launches.cu"

ERRORS = {
    "volatile_data": "unordered-streams",
    "volatile_stores": "unordered-streams",
    "broken_lock": "launches-do-not-synchronize",
    "locks_in_two_orders": "launches-wait-for-each-other",
    "tickets_assumed_in_order": "assert",
    "copy_after_look": "unordered-streams",
    "host_after_look": "host-access-too-early",
    "work_before_signal": "unordered-streams",
    "callback_orders_nothing": "unordered-streams",
    "race_behind_callback": "unordered-streams",
    "host_reads_behind_callback": "host-access-too-early",
    "callback_reads_other_stream": "host-access-too-early",
    "two_kernels_back": "access-before-dependency-wait",
    "read_only_input": "read-only-load-in-dependent-launch",
    "flag_instead_of_wait": "access-before-dependency-wait",
    "fences_of_one_device": "launches-do-not-synchronize",
    "host_order_blocks_peer": "wait-never-ends",
    "peers_share_a_stream": "wait-never-ends",
    "two_processes": "unordered-processes",
}
WARNINGS = {
    "volatile_steers": "volatile-hint",
    "only_free_orders": "ordered-only-by-free",
    "host_after_free": "ordered-only-by-free",
}


@pytest.fixture(scope="module")
def program():
    return nvcc(SOURCE, "-g", "-arch=sm_90")


@pytest.mark.parametrize("scenario", ERRORS)
def test_error(heddle, program, scenario):
    heddle.check("--devices", 2, program, scenario).assert_finds_only(ERRORS[scenario], SOURCE, scenario)


@pytest.mark.parametrize("scenario", WARNINGS)
def test_warning(heddle, program, scenario):
    result = heddle.check("--devices", 2, program, scenario)
    result.assert_clean()
    assert [warning["cause"] for warning in result.warnings] == [WARNINGS[scenario]]
    assert_names_its_lines(result.warnings[0], SOURCE, scenario)


@pytest.mark.parametrize("scenario", [*ERRORS, *WARNINGS])
def test_fixed_twin_is_silent(heddle, program, scenario):
    result = heddle.check("--devices", 2, program, scenario, "fixed")
    result.assert_clean()
    assert not result.warnings, result.stderr


@pytest.mark.parametrize("scenario", ["broken_lock", "tickets_assumed_in_order"])
def test_another_order_of_launches_replays(heddle, program, scenario):
    (error,) = heddle.check("--devices", 2, program, scenario).errors
    replayed = heddle.reporting("replay", error["witness"])
    assert [finding["cause"] for finding in replayed.errors] == [error["cause"]], replayed.stderr


@pytest.fixture(scope="module")
def all_reduce():
    return nvcc(PROGRAMS / "all_reduce.cu", "-arch=sm_90")


ALGORITHMS = ["one_shot", "two_shot"]
RANKS = ["loop", "threads", "processes"]
UNORDERED = {"launches-do-not-synchronize", "unordered-streams", "unordered-processes"}
MUTANTS = {
    "no_first_barrier": UNORDERED,
    "no_last_barrier": {*UNORDERED, "wait-never-ends"},  # a rank that runs ahead overwrites its flag
    "no_release": UNORDERED,
    "no_acquire": UNORDERED,
    "device_scope": {"scope-excludes-peer"},
    "counter_reused": UNORDERED,
    "no_block_barrier": UNORDERED,
    "read_only_loads": {"read-only-load-of-running-kernel"},
}


@pytest.mark.parametrize("ranks", RANKS)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_all_reduce_is_clean(heddle, all_reduce, algorithm, ranks):
    for command, wait in [("check", "none"), ("check", "times_out"), ("run", "times_out")]:
        result = getattr(heddle, command)("--devices", 4, all_reduce, algorithm, ranks, wait)
        result.assert_clean()
        assert not result.warnings, result.stderr


@pytest.mark.parametrize("mutant", MUTANTS)
@pytest.mark.parametrize("ranks", RANKS)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_all_reduce_mutant_is_caught(heddle, all_reduce, algorithm, ranks, mutant):
    result = heddle.check("--devices", 4, all_reduce, algorithm, ranks, mutant)
    assert {error["cause"] for error in result.errors} & MUTANTS[mutant], result.stderr
    assert "though the memory belongs to device" not in result.stderr


@pytest.mark.parametrize("ranks", ["loop", "processes"])
@pytest.mark.parametrize("mutant", ["flags_reused", "rank_absent"])
def test_ranks_that_wait_for_ever_hang(heddle, all_reduce, ranks, mutant):
    result = heddle.check("--devices", 4, all_reduce, "one_shot", ranks, mutant)
    assert "wait-never-ends" in {error["cause"] for error in result.errors}, result.stderr


def test_a_launch_is_checked_after_it_has_waited(heddle, all_reduce):
    result = heddle.check("--devices", 4, all_reduce, "one_shot", "loop", "race_after_wait")
    assert [error["cause"] for error in result.errors if error["kind"] == "data-race"] == ["missing-barrier"], (
        result.stderr
    )
