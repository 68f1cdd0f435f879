"""Each exemption applies to its vendor's idiom and not to the user's, with or without line info."""

import pytest
from harness import FOUND_ERRORS, PROGRAMS, nvcc

SOURCE = PROGRAMS / "vendor_idioms.cu"


@pytest.fixture(scope="module", params=[False, True], ids=["lines", "no-lines"])
def program(request):
    return nvcc(SOURCE, "-arch=sm_90", "-w", plain=request.param)


@pytest.mark.parametrize(
    ("scenario", "cause"),
    [
        ("cub-look-back", "assumes-blocks-start-in-order"),
        ("cutlass-split-k", "assumes-blocks-start-in-order"),
        ("cutlass-stream-k", "assumes-blocks-start-in-order"),
        ("cub-select", "overwrite-after-relaxed-signal"),
        ("thrust-unique", "overwrite-after-relaxed-signal"),
        ("thrust-merge-sort", "access-before-dependency-wait"),
        ("cub-collision", "library-writes-collide"),
        ("thrust-collision", "library-writes-collide"),
        ("cub-read-past", "undefined-branch"),
        ("thrust-read-past", "undefined-branch"),
        ("byte-atomic", "widened-atomic"),
        ("short-atomic", "widened-atomic"),
        ("byte-load", "widened-atomic"),
        ("pipeline-quit", "mbarrier-invalidated-in-use"),
        ("memcpy-async", "missing-proxy-fence"),
    ],
)
def test_a_vendors_idiom_is_a_warning(heddle, program, scenario, cause):
    result = heddle.check("--pedantic", program, scenario)
    result.assert_clean()
    assert cause in {warning["cause"] for warning in result.warnings}


@pytest.mark.parametrize(
    "scenario",
    [
        "cutlass-other",
        "cub-for-each",
        "own-wait",
        "own-wait-through-cub",
        "own-overwrite",
        "own-collision",
        "own-read-past",
        "own-byte",
        "own-bulk-copy",
        "own-mbarrier",
        "own-shuffle",
    ],
)
def test_the_like_elsewhere_is_an_error(heddle, program, scenario):
    assert heddle.check(program, scenario).status == FOUND_ERRORS


@pytest.mark.parametrize("scenario", ["triton-mbarrier", "checked-shuffle"])
def test_a_vendors_idiom_is_silent(heddle, program, scenario):
    heddle.check(program, scenario).assert_clean()


@pytest.mark.parametrize(("library", "between"), [("kokkos", "blocks"), ("kokkos", "lanes"), ("cutlass", "blocks")])
def test_a_race_in_a_reduction_is_a_warning_only_in_the_library(heddle, library, between):
    program = nvcc(PROGRAMS / "reductions.cu", "-arch=compute_90")
    result = heddle.check("--pedantic", program, f"{library}-{between}")
    result.assert_clean()
    assert {warning["cause"] for warning in result.warnings} == {"library-reduction"}
    assert heddle.check(program, f"own-{between}").status == FOUND_ERRORS
