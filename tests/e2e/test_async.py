"""Asynchronous copies, mbarriers, clusters and wgmma: the mutation test, and agreement with an H100."""

import re

import pytest
from harness import FOUND_ERRORS, PROGRAMS, ROOT, nvcc

HOPPER = ("-std=c++17", "-gencode=arch=compute_90a,code=compute_90a")
PIPELINES = PROGRAMS / "pipelines.cu"
MUTANTS = re.findall(r"X\((\w+), (\w+), (wrong|hangs|harmless)\)", PIPELINES.read_text())
ON_H100 = dict(line.split() for line in (PROGRAMS / "tensor_copies.h100.txt").read_text().splitlines()[1:])

# The finding that leads the reader to each mutant's fault.
CAUSES = {
    "copy-group-not-awaited": ["no_commit", "no_group_wait", "group_wait_one_short", "barrier_before_wait"],
    "only-issuer-has-waited": ["no_ring_barrier", "no_barrier_after_store_wait"],
    "stage-refilled-early": ["warp_barrier_only", "release_before_read", "no_warp_sync"],
    "phase-not-awaited": ["full_wait_tried_once"],
    "relaxed-handover": ["relaxed_full_wait", "relaxed_release"],
    "bytes-never-balance": ["no_expected_bytes", "half_the_bytes", "twice_the_bytes"],
    "arrivals-missing": ["empty_count_long"],
    "phase-never-begins": ["empty_parity_flipped", "no_release"],
    "arrives-in-either-phase": ["empty_count_short"],
    "mbarrier-init-unordered": ["no_init_barrier"],
    "mbarrier-init-not-released": ["no_init_fence"],
    "copy-source-reused": ["no_store_wait", "no_store_commit"],
    "missing-proxy-fence": ["no_proxy_fence", "proxy_fence_before_write"],
    "wait-may-pass-early": ["no_empty_wait"],
    "lapped-waiter": ["no_stage_wait"],
    "exit-with-copy-in-flight": ["no_last_store_wait"],
    "missing-wgmma-fence": ["no_wgmma_fence"],
    "wgmma-operand-overwritten": ["wgmma_wait_one_short", "release_current_stage", "release_own_block_only"],
    "wgmma-register-in-flight": ["no_wgmma_commit", "no_last_wgmma_wait"],
    "peer-may-not-have-started": ["no_first_sync"],
    "peer-may-have-exited": ["no_last_cluster_sync", "no_last_sync"],
    "cluster-arrives-twice": ["no_second_wait"],
    "cluster-wait-without-arrive": ["no_second_arrive"],
    "access-before-dependency-wait": ["no_dependency_wait", "wait_after_read"],
}


@pytest.fixture(scope="module")
def pipelines():
    return nvcc(PIPELINES, *HOPPER)


@pytest.fixture(scope="module")
def tensor_copies():
    return nvcc(PROGRAMS / "tensor_copies.cu", *HOPPER)


@pytest.mark.parametrize("kernel", sorted({kernel for kernel, _, _ in MUTANTS}))
def test_correct_pipeline_is_clean(heddle, pipelines, kernel):
    heddle.check(pipelines, kernel).assert_clean()
    assert heddle.run(pipelines, kernel).stdout == "ok\n"


@pytest.mark.parametrize(("kernel", "mutant", "verdict"), MUTANTS)
def test_mutant(heddle, pipelines, kernel, mutant, verdict):
    result = heddle.check(pipelines, kernel, mutant)
    if verdict == "harmless":
        result.assert_clean()
        return
    assert result.status == FOUND_ERRORS, result.stderr
    expected = {cause for cause, mutants in CAUSES.items() if mutant in mutants}
    assert expected <= {error["cause"] for error in result.errors}, result.stderr


def test_a_missing_wait_is_not_blamed_on_a_barrier(heddle):
    (error,) = heddle.check(ROOT / "examples/async-copy-wait-one-short.cu").errors
    assert error["help"].startswith("commit the copy, wait")


def test_unbalanced_phase_is_told_in_bytes(heddle, pipelines):
    result = heddle.check(pipelines, "stream", "twice_the_bytes")
    assert "phase 0 of mbarrier `full[0]` expects 1024 bytes, 512 arrive" in result.stderr


def test_findings_do_not_depend_on_the_workers(heddle, pipelines):
    one, two = (heddle.check("--jobs", jobs, pipelines, "stream") for jobs in (1, 2))
    assert "refill-without-proxy-fence" in [warning["cause"] for warning in one.warnings]
    assert one.warnings == two.warnings


def test_tensor_copies_agree_with_an_h100(heddle, tensor_copies):
    result = heddle.check(tensor_copies)
    assert result.errors == []
    accepted = {name: outcome for name, outcome in ON_H100.items() if not name.startswith("refused")}
    assert dict(line.split() for line in result.stdout.splitlines()) == accepted


@pytest.mark.parametrize("name", [name for name in ON_H100 if name.startswith("refused")])
def test_tensor_copy_is_refused_as_on_an_h100(heddle, tensor_copies, name):
    result = heddle.check(tensor_copies, name)
    assert (result.status, result.stdout) == (FOUND_ERRORS, f"{name} {ON_H100[name]}\n")


def test_im2col_offset_that_a_gpu_would_wrap_is_an_error(heddle, tensor_copies):
    result = heddle.check(tensor_copies, "refused-only-here-large-offset")
    assert [error["cause"] for error in result.errors] == ["im2col-offset-too-large"]


def test_library_pipelines_raise_no_error(heddle):
    heddle.check(nvcc(PROGRAMS / "library_pipelines.cu", *HOPPER)).assert_clean()


def test_library_barrier_that_cannot_fill_is_a_hang(heddle):
    result = heddle.check(nvcc(PROGRAMS / "library_pipelines.cu", *HOPPER), "one-short")
    assert [error["cause"] for error in result.errors] == ["arrivals-missing"]
    assert "expects 64 arrivals, 63 come" in result.stderr
