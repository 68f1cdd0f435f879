"""Each primitive of <heddle/sync.cuh> is verified by `explore` at a small size, and by `check` at a larger one."""

import pytest
from harness import PROGRAMS, ROOT, execute, nvcc

SOURCE = PROGRAMS / "sync_primitives.cu"
HEADERS = sorted((ROOT / "include").rglob("*.cuh"))


def built_for(architecture):
    # The flag makes a change to the header compile the program anew.
    newest = max(header.stat().st_mtime_ns for header in HEADERS)
    return nvcc(SOURCE, f"-arch={architecture}", "-I", ROOT / "include", f"-DHEADER_TIME={newest}")


@pytest.fixture(scope="module")
def primitives():
    return built_for("sm_90")


# The scenario, then blocks, threads and rounds for `explore` and for `check`. Two scenarios only repeat the
# handshake that "ragged" and "ragged-three" verify, with more threads than a test has time to explore.
SCENARIOS = [
    ("one-thread", "1 8 2", "2 64 2"),
    ("in-warp", "1 32 2", "2 64 3"),
    ("split-warp", "1 34 1", "2 64 3"),
    ("whole-warps", "1 128 2", "2 128 3"),
    ("ragged", "1 34 2", "2 64 3"),
    ("ragged-three", "1 65 1", "2 96 3"),
    ("ragged-wide", None, "2 96 3"),
    ("overlapping", "1 96 1", "2 96 3"),
    ("out-of-ids", None, "1 576 2"),
    ("runtime-range", "1 64 1", "2 100 12"),
    ("runtime-block", "1 34 2", "2 100 2"),
    ("split", "1 34 2", "2 100 3"),
    ("mutex", "2 2 1", "4 64 2"),
    ("mutex-nested", "1 3 1", "4 40 2"),
    ("mutex-try", "3 1 2", "4 40 2"),
    ("mutex-block", "1 4 1", "2 64 2"),
    ("once", "2 2 1", "4 64 1"),
    ("chain", "4 2 1", "40 32 1"),
    ("last-block", "4 2 1", "40 64 1"),
    ("grid", "3 2 1", "8 64 3"),
]


def assert_always_ok(result):
    assert [(it["stdout"], it["hang"]) for it in result.report["outcomes"]] == [("ok\n", False)], result.stderr
    assert (result.status, result.report["complete"]) == (0, True), result.stderr


@pytest.mark.parametrize(("scenario", "small"), [row[:2] for row in SCENARIOS if row[1]])
def test_is_right_in_every_execution(heddle, primitives, scenario, small):
    assert_always_ok(heddle.explore(primitives, scenario, *small.split()))


def test_range_barrier_needs_no_mbarrier(heddle):
    heddle.check(built_for("sm_75"), "split", 2, 100, 3).assert_clean()


@pytest.mark.parametrize(("scenario", "large"), [row[::2] for row in SCENARIOS])
def test_is_clean(heddle, primitives, scenario, large):
    checked = heddle.check("--pedantic", primitives, scenario, *large.split())
    checked.assert_clean()
    assert not checked.warnings, checked.stderr


def test_a_grid_that_cannot_be_resident_is_refused(heddle, primitives):
    assert heddle.run(primitives, "grid", 8000, 256, 1).stdout == "cudaErrorCooperativeLaunchTooLarge\n"


def test_a_range_beyond_the_block_traps(heddle, primitives):
    assert [error["cause"] for error in heddle.run(primitives, "ragged-wide", 1, 64, 1).errors] == ["trap"]


@pytest.mark.parametrize(
    ("flags", "barriers"),
    [
        ((), ["1, 64", "2, 64", "1, 64"]),
        (("-DHEDDLE_FIRST_BARRIER_ID=15",), ["15, 64", "15, 64"]),
        (("-rdc=true",), ["8, 64", "8, 64"]),
    ],
)
def test_no_two_ranges_share_a_named_barrier(tmp_path, flags, barriers):
    source = tmp_path / "ranges.cu"
    source.write_text(
        "#include <heddle/sync/local_barrier.cuh>\n"
        "using heddle::local_barrier;\n"
        "__global__ void k() { local_barrier<0, 63>(); local_barrier<32, 95>(); local_barrier<0, 63>(); }\n"
    )
    ptx = execute(
        "nvcc", "-I", ROOT / "include", "-Werror=all-warnings", "-ptx", *flags, source, "-o", "/dev/stdout"
    ).stdout
    assert [line.split("bar.sync ")[1].split(";")[0] for line in ptx.splitlines() if "bar.sync" in line] == barriers
