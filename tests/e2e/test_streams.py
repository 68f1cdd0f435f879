"""Order between streams and the host, and the host's use of device memory."""

import pytest
from harness import FOUND_ERRORS, PROGRAMS, assert_names_its_lines, nvcc

SOURCE = PROGRAMS / "streams.cu"

ERRORS = {
    "wrong_stream": "unordered-streams",
    "wait_before_record": "unordered-streams",
    "memset_does_not_wait": "unordered-streams",
    "blocking_streams": "unordered-streams",
    "interleaved_words": "unordered-streams",
    "overwrite_after_many_reads": "unordered-streams",
    "reset_meets_atomics": "unordered-streams",
    "host_threads": "unordered-streams",
    "reader_looks_first": "launches-do-not-synchronize",
    "use_after_unlock": "launches-do-not-synchronize",
    "parallel_nodes": "unordered-graph-nodes",
    "device_scope_across_devices": "scope-excludes-peer",
    "host_reads_managed": "host-access-too-early",
    "host_reads_counter": "host-access-too-early",
    "race_beside_host_atomics": "host-access-too-early",
    "host_refills_source": "host-access-too-early",
    "host_copies_into_source": "host-access-too-early",
    "system_call_fills_source": "host-access-too-early",
    "registered_page": "host-access-too-early",
    "registered_edge": "host-access-too-early",
    "ignored_query": "host-access-too-early",
    "host_function_in_wrong_stream": "host-access-too-early",
    "host_spins": "host-spins-without-cuda-call",
    "host_spins_after_one_query": "host-spins-without-cuda-call",
    "managed_never_set": "undefined-value-reaches-host",
    "managed_partly_set": "undefined-value-reaches-host",
    "pinned_never_set": "undefined-value-reaches-host",
    "use_before_allocation": "use-not-after-allocation",
    "free_before_use": "free-not-after-use",
    "double_free": "double-free",
    "free_inside": "free-of-interior-pointer",
    "free_pinned_as_device": "mismatched-free",
    "copy_past_end": "copy-out-of-bounds",
    "copy_from_freed": "copy-of-freed-memory",
    "copy_backwards": "copy-of-foreign-memory",
    "host_reads_device": "host-access-to-device-memory",
    "undefined_result": "undefined-value-reaches-host",
    "undefined_in_managed": "undefined-value-reaches-host",
    "block_too_large": "launch-shape-invalid",
}
WARNINGS = {
    "leak": "leak",
    "free_while_running": "free-relies-on-waiting",
    "pageable_result": "pageable-copy-never-awaited",
}
WAITS = ["kernel_awaits_earlier", "kernel_awaits_later", "kernel_awaits_host"]


@pytest.fixture(scope="module")
def program():
    return nvcc(SOURCE, "-g")


@pytest.mark.parametrize("scenario", ERRORS)
def test_error(heddle, program, scenario):
    heddle.check("--devices", 2, program, scenario).assert_finds_only(ERRORS[scenario], SOURCE, scenario)


@pytest.mark.parametrize("scenario", WARNINGS)
def test_warning(heddle, program, scenario):
    result = heddle.check(program, scenario)
    result.assert_clean()
    assert [warning["cause"] for warning in result.warnings] == [WARNINGS[scenario]]
    assert_names_its_lines(result.warnings[0], SOURCE, scenario)


@pytest.mark.parametrize("scenario", [*ERRORS, *WARNINGS, *WAITS, "large_launches_share_a_flag"])
def test_fixed_twin_is_silent(heddle, program, scenario):
    result = heddle.check("--devices", 2, program, scenario, "fixed")
    result.assert_clean()
    assert not result.warnings, result.stderr


@pytest.mark.parametrize("scenario", WAITS)
def test_waiting_for_other_work_is_a_hang_but_still_runs(heddle, program, scenario):
    result = heddle.check(program, scenario)
    assert (result.status, result.stdout) == (FOUND_ERRORS, "ok\n"), result.stderr
    (hang,) = (error for error in result.errors if error["kind"] == "hang")
    assert_names_its_lines(hang, SOURCE, scenario)
    heddle.run(program, scenario).assert_clean()


@pytest.mark.parametrize("command", ["run", "check"])
def test_a_wait_that_nothing_can_end_ends_the_process(heddle, program, command):
    result = getattr(heddle, command)(program, "kernel_awaits_own_stream")
    assert (result.status, result.stdout) == (FOUND_ERRORS, "")
    assert {error["kind"] for error in result.errors} == {"hang"}


def test_fences_order_large_launches(heddle, program):
    heddle.check(program, "large_launches_share_a_flag").assert_clean()
