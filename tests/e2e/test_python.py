"""Python programs. The tests with real packages need HEDDLE_PYTHON, which `./dev test-python` provides."""

import os
import re
import sys

import pytest
from harness import FOUND_ERRORS, PROGRAMS, lines_of, marked_lines

PYTHON = os.environ.get("HEDDLE_PYTHON")
needs_packages = pytest.mark.skipif(PYTHON is None, reason="run ./dev test-python")


def check_with_pytest(heddle, source):
    caches = {name: str(heddle.scratch / name) for name in ("TRITON_CACHE_DIR", "CUPY_CACHE_DIR")}
    result = heddle.check(PYTHON, "-m", "pytest", "-q", "-p", "no:cacheprovider", source, env=caches, timeout=900)
    assert (result.status, result.report["verdict"]) == (FOUND_ERRORS, "findings"), result.stdout + result.stderr
    failed = set(re.findall(r"^FAILED \S+::(\w+)", result.stdout, re.MULTILINE))
    assert failed == set(re.findall(r"def (test_faulty\w+)", source.read_text())), result.stdout + result.stderr
    assert result.stdout.count("\nheddle: ") == len(failed)
    return result


def test_the_programs_own_sitecustomize_still_runs(heddle, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('ok')")
    start = "from heddle import device; assert device.attribute(10) == 32"
    heddle.check(sys.executable, "-c", start, env={"PYTHONPATH": str(tmp_path)}).assert_clean()


def test_the_plugin_fails_only_the_test_at_fault(heddle, tmp_path):
    (tmp_path / "test_frees.py").write_text(
        "import ctypes\n"
        "def test_bad(): ctypes.CDLL('libcuda.so.1').cuMemFree_v2(ctypes.c_void_p(4096))\n"
        "def test_good(): pass\n"
        "import pytest\n"
        "@pytest.fixture\n"
        "def bad(): test_bad()\n"
        "def test_bad_fixture(bad): pass\n"
    )
    result = heddle.check(sys.executable, "-m", "pytest", "-q", cwd=tmp_path)
    assert "test_bad - Failed: heddle: free-of-unknown-pointer" in result.stdout
    assert "1 failed, 1 passed, 1 error" in result.stdout


@pytest.mark.parametrize(("column", "races"), [(3, True), (4, False)])
def test_operators_in_two_streams_race_only_where_their_views_meet(heddle, column, races):
    script = (
        "import ctypes\n"
        "from heddle import device\n"
        "stream, pair = ctypes.c_void_p(), ctypes.c_uint64 * 2\n"
        f"for column in 0, {column}:\n"
        "    device.library().cuStreamCreate(ctypes.byref(stream), 1)\n"
        "    columns = device.TensorUse(4096, 128, 4 * column, 4, 2, pair(4, 4), pair(8, 1), True)\n"
        "    device.note_operator(stream.value, 'fill', [columns])\n"
    )
    result = heddle.check(sys.executable, "-c", script)
    assert [error["cause"] for error in result.errors] == ["unordered-torch-streams"] * races
    assert (result.report["verdict"], "byte 12 of 128" in result.stderr) == ("findings" if races else "clean", races)


@needs_packages
def test_triton(heddle):
    source = PROGRAMS / "python/test_triton_kernels.py"
    result = check_with_pytest(heddle, source)
    assert {error["kind"] for error in result.errors} == {"memory-error", "data-race"}
    [overrun] = [error for error in result.errors if error["cause"] == "out-of-bounds"]
    assert "`source`" in overrun["message"]
    assert min(marked_lines(source, "# <-")) in lines_of(overrun, source)
    assert f"{source.name}:{max(marked_lines(source, '# <-'))}" in result.stderr
    assert "second_stream.wait_stream(first_stream)" in result.stderr
    assert "tl.debug_barrier()" in result.stderr and "__syncthreads" not in result.stderr
    assert {warning["cause"] for warning in result.warnings} == {"outside-view", "undefined-value-reaches-host"}
    assert "warnings inside library code" in result.stderr and "global_smem" not in result.stderr


@needs_packages
def test_cupy_and_cuda_core(heddle):
    source = PROGRAMS / "python/test_raw_kernels.py"
    result = check_with_pytest(heddle, source)
    assert sorted(error["kind"] for error in result.errors) == ["data-race"] * 2 + ["memory-error"] * 2
    assert result.stderr.count("tile[threadIdx.x] = data[threadIdx.x];") == 3
    for line in marked_lines(source, "# <-"):
        assert f"{source.name}:{line}" in result.stderr
