"""libcuda.so.1, NVRTC and the stand-in for cuBLAS."""

from pathlib import Path

import pytest
from harness import COULD_NOT, PROGRAMS, lines_of, marked_lines

SOURCE = PROGRAMS / "driver.cu"
DRIVER = (SOURCE, "-lcuda", "-lnvrtc", "-lcublas", "-lcublasLt", "-Xlinker=-z,now", "--")


@pytest.mark.parametrize(
    "scenario",
    ["linking", "contexts", "entry_points", "virtual_memory", "mipmaps", "products", "product_with_bias"],
)
def test_correct_use(heddle, scenario):
    result = heddle.check(*DRIVER, scenario)
    result.assert_clean()
    assert result.warnings == []


def test_modules_load_and_unload(heddle):
    heddle.check(*DRIVER, "modules").assert_only_refusals("launch-refused")


def test_virtual_memory_starts_undefined_and_keeps_what_is_written(heddle):
    [warning] = heddle.check(*DRIVER, "unwritten_virtual_memory").warnings
    assert "130 bytes" in warning["message"]


def test_nvrtc_kernels_get_line_info(heddle):
    [error] = heddle.check(*DRIVER, "race").errors
    assert (error["cause"], lines_of(error, Path("kernels.cu"))) == ("missing-barrier", {6, 7})


@pytest.mark.parametrize(
    ("scenario", "cause"),
    [("product_on_other_stream", "unordered-streams"), ("product_out_of_bounds", "operand-out-of-bounds")],
)
def test_products_are_checked(heddle, scenario, cause):
    [error] = heddle.check(*DRIVER, scenario).errors
    assert error["cause"] == cause
    assert marked_lines(SOURCE) <= lines_of(error, SOURCE)


@pytest.mark.parametrize(
    ("scenario", "name"), [("unsupported_routine", "cublasSgeqrfBatched"), ("unsupported_call", "cuGreenCtxDestroy")]
)
def test_the_rest_is_unsupported(heddle, scenario, name):
    result = heddle.check(*DRIVER, scenario)
    assert (result.status, result.stdout) == (COULD_NOT, "")
    assert f"unsupported: {name}" in result.stderr


def test_streams_race_through_two_mappings(heddle):
    assert [error["cause"] for error in heddle.check(*DRIVER, "aliased_fills").errors] == ["unordered-streams"]


def test_a_build_can_link_the_driver_without_the_toolkits_stub(heddle, tmp_path):
    (tmp_path / "start.c").write_text("int cuInit(unsigned);\nint main(void) { return cuInit(0); }\n")
    assert heddle("build", "--", "gcc", "start.c", "-lcuda", cwd=tmp_path).status == 0
    heddle.check(tmp_path / "a.out").assert_clean("")
