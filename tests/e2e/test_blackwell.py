"""Tensor memory, pairs of blocks, launch control and Blackwell's arithmetic. The verdicts are model-labelled."""

import re

import pytest
from harness import COULD_NOT, FOUND_ERRORS, PROGRAMS, nvcc

MISUSE = "tensor_memory_misuse.cu"
CUTLASS_STREAM_K, CUTE_TUTORIAL = "_ZN7cutlass12Sm100StreamKEv", "_Z11gemm_deviceIN4cute9SM100_MMAEEvv"
WARNINGS = [
    "tensor-load-only-used",
    "ordered-by-tensor-core",
    "missing-fence-before-signal",
    "missing-fence-after-wait",
]
ERRORS = [
    "product-not-awaited",
    "tensor-store-in-flight",
    "products-overlap",
    "missing-proxy-fence",
    "tensor-memory-out-of-bounds",
    "tensor-memory-used-after-free",
    "tensor-memory-not-freed",
    "tensor-memory-freed-in-use",
    "tensor-free-of-unallocated",
    "tensor-column-count",
    "allocation-grows",
    "allocation-without-permit",
    "tensor-columns-never-free",
    "tensor-lanes-of-other-warp",
    "tensor-operand-not-uniform",
    "tensor-lane-misaligned",
    "bad-instruction-descriptor",
    "bad-matrix-descriptor",
    "collector-not-filled",
    "cta-groups-mixed",
    "undefined-branch",
    "missing-barrier",
    "pair-without-peer",
    "peer-never-joins",
    "bad-bulk-store",
    "cancel-after-failure",
    "unordered-blocks",
]

# The first eight are the mistakes from public reports.
MUTANTS = {
    "release_before_load_wait": "tensor-load-in-flight",
    "release_before_load": "tensor-memory-handed-over-early",
    "no_barrier_before_free": "tensor-memory-used-after-free",
    "accumulators_overlap": "tensor-memory-handed-over-early",
    "warp_barrier_only": "tensor-memory-handed-over-early",
    "no_barrier_before_allocation": "pair-allocates-early",
    "slot_released_before_read": "stage-refilled-early",
    "no_barrier_after_clearing": "missing-barrier",
    "stage_released_by_arrival": "tensor-core-operand-overwritten",
    "block_barrier_before_free": "pair-frees-early",
}


def built(name, target=100, *flags, plain=False):
    gencode = f"-gencode=arch=compute_{target}a,code=compute_{target}a"
    return nvcc(PROGRAMS / name, "-std=c++17", gencode, f"-DSM={target}", "-lcuda", *flags, plain=plain)


def causes(findings):
    return {finding["cause"] for finding in findings}


def test_pipelined_product_has_no_finding(heddle):
    result = heddle.check(built("blackwell_gemm.cu"))
    result.assert_clean()
    assert result.warnings == []
    assert heddle("run", "--jit", "always", built("blackwell_gemm.cu")).stdout == "ok\n"


@pytest.mark.parametrize(("mutant", "cause"), MUTANTS.items())
def test_mutant(heddle, mutant, cause):
    result = heddle.check(built("blackwell_gemm.cu"), mutant)
    assert result.status == FOUND_ERRORS and cause in causes(result.errors), result.stderr


def test_a_race_names_lanes_and_columns(heddle):
    result = heddle.check(built("blackwell_gemm.cu"), "release_before_load_wait")
    assert re.search(r"lanes \d+-\d+, columns 60-63", result.stderr), result.stderr


@pytest.mark.parametrize("variant", ["none", "relaxed_signal", "reallocation", "unused_undefined_cells", *WARNINGS])
def test_harmless_use(heddle, variant):
    result = heddle.check(built(MISUSE), variant.replace("-", "_"))
    result.assert_clean()
    assert causes(result.warnings) == {variant} & set(WARNINGS), result.stderr


@pytest.mark.parametrize("cause", ERRORS)
def test_misuse(heddle, cause):
    result = heddle.check(built(MISUSE), cause.replace("-", "_"))
    assert result.status == FOUND_ERRORS and cause in causes(result.errors), result.stderr


@pytest.mark.parametrize(
    ("symbol", "cause"),
    [
        (CUTLASS_STREAM_K, "tensor-store-in-flight"),
        ("_ZN7cutlass4fmha5Sm100Ev", "tensor-store-in-flight"),
        (CUTE_TUTORIAL, "missing-proxy-fence"),
        ("_ZN7cutlass16Sm100UmmaCpAsyncEv", "missing-proxy-fence"),
    ],
)
def test_a_vendors_idiom_is_a_warning(heddle, symbol, cause):
    program = built(MISUSE, 100, f"-Dproduct={symbol}", plain=True)
    result = heddle.check("--pedantic", program, cause.replace("-", "_"))
    result.assert_clean()
    assert cause in causes(result.warnings)


@pytest.mark.parametrize(
    ("symbol", "cause"),
    [
        (CUTE_TUTORIAL, "pair-allocates-early"),
        (CUTE_TUTORIAL, "lapped-waiter"),
        (CUTLASS_STREAM_K, "mbarrier-init-not-released"),
        (CUTLASS_STREAM_K, "exit-with-copy-in-flight"),
    ],
)
def test_a_pairs_mistake_is_a_warning_only_in_the_vendors_kernel(heddle, symbol, cause):
    scenario = cause.replace("-", "_")
    vendors = heddle.check("--pedantic", built("blackwell_idioms.cu", 100, f"-Dpair={symbol}", plain=True), scenario)
    vendors.assert_clean()
    assert cause in causes(vendors.warnings)
    assert causes(heddle.check(built("blackwell_idioms.cu"), scenario).errors) == {cause}


def test_blocks_that_keep_a_tensor_map_for_their_multiprocessor(heddle):
    heddle.check(
        built("blackwell_idioms.cu", 100, f"-Down_map={CUTLASS_STREAM_K}", plain=True), "unordered_blocks"
    ).assert_clean()
    assert causes(heddle.check(built("blackwell_idioms.cu"), "unordered_blocks").errors) == {"unordered-blocks"}
    assert heddle("run", "--jobs", 5, built("blackwell_idioms.cu"), "unordered_blocks").stdout == "ok\n"


def test_a_failed_request_names_no_block(heddle):
    assert causes(heddle.check(built(MISUSE), "failed_cancel").errors) == {"undefined-address"}


def test_a_missing_form_is_unsupported(heddle):
    result = heddle.check(built(MISUSE), "unsupported")
    assert result.status == COULD_NOT and "unsupported: the instruction `cvt.rs" in result.stderr


def test_explore_refuses_tensor_memory(heddle):
    result = heddle("explore", built(MISUSE), "reallocation")
    assert result.status == COULD_NOT and "tcgen05" in result.stdout + result.stderr


@pytest.mark.parametrize("target", [100, 103])
def test_forms_agree_with_a_plain_model(heddle, target):
    heddle.check(built("tensor_memory_forms.cu", target)).assert_clean()


@pytest.mark.parametrize("target", [100, 120])
def test_arithmetic_agrees_with_the_host(heddle, target):
    program = built("blackwell_arithmetic.cu", target, "--extended-lambda")
    for tier in ("never", "always"):
        assert heddle("run", "--jit", tier, program).stdout == "ok\n"


def test_a_source_file_is_compiled_for_the_card(heddle):
    heddle.check("--gpu", "b200", "examples/tensor-memory-released-early.cu", "-DFIXED").assert_clean()
