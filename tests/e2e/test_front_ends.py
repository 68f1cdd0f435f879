"""Kernels that do not come from nvcc. The Python packages need HEDDLE_PYTHON, which `./dev test-python` provides."""

import shutil
import sys
from pathlib import Path

import pytest
from harness import BUILD, COULD_NOT, PROGRAMS, ROOT, execute, lines_of, marked_lines
from test_python import PYTHON, check_python, check_with_pytest, needs_packages

TOOLKIT = Path(shutil.which("nvcc")).resolve().parents[1]


@pytest.mark.skipif(shutil.which("clang++-22") is None, reason="needs a clang that knows CUDA 13")
def test_clang_gets_ptx_and_lines_under_heddle_build(heddle, tmp_path):
    source, program = PROGRAMS / "for_clang.cu", tmp_path / "program"
    flags = ["-O2", "--cuda-gpu-arch=sm_90", f"--cuda-path={TOOLKIT}", f"-L{TOOLKIT}/lib64", "-lcudart"]
    built = heddle("build", "--", "clang++-22", "--no-offload-new-driver", source, *flags, "-o", program)
    assert built.status == 0, built.stderr
    [error] = heddle.check(program).errors
    assert (error["cause"], lines_of(error, source)) == ("missing-barrier", marked_lines(source))
    # What heddle adds is for CUDA alone, and must not upset a strict build of anything else.
    strict = heddle("build", "--", "clang-22", "-Wall", "-Werror", "-c", "-xc", "/dev/null", "-o", tmp_path / "empty.o")
    assert (strict.status, strict.stderr) == (0, "")


@needs_packages
@pytest.mark.parametrize(
    ("package", "words"),
    [
        ("numba", ["of `tile", "cuda.syncthreads()", "out-of-bounds read of `data", "::reverse<<<1, 64>>>"]),
        ("pycuda", ["of `tile", "__syncthreads()"]),
        ("cute", ["cute.arch.sync_threads()"]),
        ("tilelang", ["of `result", "T.sync_threads()"]),
    ],
)
def test_a_race_is_reported_at_its_line_and_in_its_language(heddle, package, words):
    if package == "pycuda" and execute(PYTHON, "-c", "import pycuda").status != 0:
        pytest.skip("PyCUDA has no wheel, so it has to be installed by hand")
    source = PROGRAMS / f"python/test_{package}_kernels.py"
    result = check_with_pytest(heddle, source, TILELANG_CACHE_DIR=str(heddle.scratch))
    [race] = [error for error in result.errors if error["kind"] == "data-race"]
    assert marked_lines(source, "# <- race") <= lines_of(race, source)
    assert [word for word in words if word not in result.stderr] == [], result.stderr
    assert result.warnings == []


@needs_packages
def test_cutile(heddle):
    if execute(PYTHON, "-c", "import cuda.tile").status != 0:
        pytest.skip("cuTile's compiler needs a newer toolkit than PyTorch asks for, so it has to be installed by hand")
    source = PROGRAMS / "python/test_cutile_kernels.py"
    result = check_with_pytest(heddle, source)
    [between_blocks] = [error for error in result.errors if error["cause"] == "unordered-blocks"]
    assert lines_of(between_blocks, source) >= marked_lines(source, "# <- race")


def test_jax_and_gccs_openmp_are_refused_with_their_reasons(heddle, tmp_path):
    (tmp_path / "jax_plugins/xla_cuda13").mkdir(parents=True)
    (tmp_path / "jax_plugins/xla_cuda13/__init__.py").touch()
    launches = (
        "from ctypes import byref, c_void_p\n"
        "from heddle import device\n"
        "cuda, module, kernel = device.library(), c_void_p(), c_void_p()\n"
        "cuda.cuModuleLoadData(byref(module), b'.version 8.0 .target sm_90 .address_size 64 '\n"
        "                      b'.entry main$_omp_fn$0() { ret; }')\n"
        "cuda.cuModuleGetFunction(byref(kernel), module, b'main$_omp_fn$0')\n"
        "cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)\n"
    )
    for script, reason in [("import jax_plugins.xla_cuda13", "JAX's CUDA plugin"), (launches, "GCC's OpenMP")]:
        result = heddle.check(sys.executable, "-c", script, cwd=tmp_path)
        assert result.status == COULD_NOT and reason in result.report["incomplete"][0], result.stderr


@needs_packages
def test_cupy_on_the_stand_ins(heddle):
    source = PROGRAMS / "python/test_cupy_libraries.py"
    result = check_python(heddle, "-m", "pytest", "-q", "-p", "no:cacheprovider", source)
    assert (result.status, result.report["verdict"]) == (0, "clean"), result.stdout + result.stderr


@needs_packages
def test_a_notebook_cell_is_checked_and_gets_the_page():
    source = ROOT / "examples/reverse.cu"
    script = (
        "import sys\n"
        "sys.path.append(sys.argv[1])\n"
        "from IPython.core.interactiveshell import InteractiveShell\n"
        "from IPython.utils.capture import capture_output\n"
        "shell = InteractiveShell.instance()\n"
        "shell.run_cell('%load_ext heddle')\n"
        "with capture_output() as cell: shell.run_cell('%%heddle --seed 7\\n' + open(sys.argv[2]).read())\n"
        "print(cell.stdout, *(output.data['text/html'] for output in cell.outputs))\n"
    )
    shown = execute(PYTHON, "-c", script, BUILD / "lib/heddle/python", source).stdout
    assert f"cell.cu:{min(marked_lines(source)) + 1}:" in shown and "(seed 7)" in shown
    assert shown.count("<iframe") == 1 and "&lt;script" in shown and "<script" not in shown
