"""Python programs. The tests with real packages need HEDDLE_PYTHON, which `./dev test-python` provides."""

import os
import re
import sys

import pytest
from harness import BUILD, COULD_NOT, FOUND_ERRORS, PROGRAMS, lines_of, marked_lines

PYTHON = os.environ.get("HEDDLE_PYTHON")
needs_packages = pytest.mark.skipif(PYTHON is None, reason="run ./dev test-python")


def check_python(heddle, *words, options=(), **environment):
    names = ("TRITON_CACHE_DIR", "CUPY_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")
    caches = {name: str(heddle.scratch / name) for name in names}
    # An extension takes long to compile, and PyTorch does so again when it changes.
    caches["TORCH_EXTENSIONS_DIR"] = str(BUILD / "test-extensions")
    caches["PATH"] = f"{os.path.dirname(PYTHON)}:{os.environ['PATH']}"
    return heddle.check(*options, PYTHON, *words, env={**caches, **environment}, timeout=900)


def check_with_pytest(heddle, source, **choices):
    result = check_python(heddle, "-m", "pytest", "-q", "-p", "no:cacheprovider", source, **choices)
    assert (result.status, result.report["verdict"]) == (FOUND_ERRORS, "findings"), result.stdout + result.stderr
    failed = re.findall(r"^FAILED \S+::(\w+)", result.stdout, re.MULTILINE)
    assert set(failed) == set(re.findall(r"def (test_faulty\w+)", source.read_text())), result.stdout + result.stderr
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


def test_tests_that_launch_nothing_give_no_verdict(heddle, tmp_path):
    (tmp_path / "test_idle.py").write_text("def test_idle(): pass\n")
    result = heddle.check(sys.executable, "-m", "pytest", "-v", cwd=tmp_path)
    assert (result.status, result.report["verdict"]) == (COULD_NOT, "incomplete")
    assert "no kernel was launched" in result.stderr and "1 test passed without a launch" in result.stdout


def test_the_plugin_says_which_test_launched_which_kernel(heddle, tmp_path):
    (tmp_path / "test_launches.py").write_text(
        "from ctypes import CDLL, byref, c_void_p\n"
        "cuda, module, kernel = CDLL('libcuda.so.1'), c_void_p(), c_void_p()\n"
        "cuda.cuModuleLoadData(byref(module), b'.version 8.0 .target sm_90 .address_size 64 '\n"
        "                      b'.entry idle() { ret; } .entry stop() { trap; }')\n"
        "def launch(name):\n"
        "    cuda.cuModuleGetFunction(byref(kernel), module, name)\n"
        "    cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)\n"
        "def test_twice(): launch(b'idle'), launch(b'idle')\n"
        "def test_stop(): launch(b'stop')\n"
    )
    result = heddle.check(sys.executable, "-m", "pytest", "-v", cwd=tmp_path)
    assert re.search(r"test_twice PASSED.*\n    checked 2 launches of 1 kernel: idle \(2\)\n", result.stdout)
    assert "\nchecked 3 launches of 2 kernels: idle (2), stop (1)\n" in result.stdout
    assert "checked 2 kernels: idle (2 launches), stop (1 launch)" in result.stderr
    assert "test_launches.py:7, from test_launches.py:9" in result.stderr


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


@pytest.mark.parametrize(
    ("work", "verdict"), [("pass", "clean"), ("cuda.cuMemAlloc_v2(byref(c_void_p()), 4)", "incomplete")]
)
def test_a_worker_may_be_killed_until_it_uses_the_device(heddle, work, verdict):
    start = "from ctypes import *; from heddle import device; device.follow_python(); cuda = device.library()"
    worker = f"{start}; {work}; import os; os.kill(os.getpid(), 15)"
    result = heddle.check(
        sys.executable, "-c", f"import subprocess, sys; subprocess.run([sys.executable, '-c', {worker!r}])"
    )
    assert result.report["verdict"] == verdict, result.stderr


@needs_packages
def test_triton_on_cpu_tensors(heddle):
    source = PROGRAMS / "python/test_triton_kernels.py"
    result = check_with_pytest(heddle, source, HEDDLE_TORCH_BUILD="cpu")
    assert {error["kind"] for error in result.errors} == {"memory-error", "data-race"}
    [overrun] = [error for error in result.errors if error["cause"] == "out-of-bounds"]
    assert "`source" in overrun["message"]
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


def assert_causes_are_as_named(result):
    for test, cause in re.findall(r"^_+ (test_faulty\w+).* _+\nheddle: ([\w-]+)", result.stdout, re.MULTILINE):
        assert test.endswith(cause.replace("-", "_")), result.stderr
    assert not result.warnings, result.stderr


@needs_packages
def test_pytorchs_operators(heddle):
    result = check_with_pytest(heddle, PROGRAMS / "python/test_cuda_tensors.py", options=["--devices", "2"])
    assert_causes_are_as_named(result)
    causes = {"missing-record-stream", "tensor-used-too-soon", "tensor-without-memory", "unordered-torch-streams"}
    assert {error["cause"] for error in result.errors} == {*causes, "undefined-value-reaches-host"}
    assert "tensor.record_stream(other_stream)" in result.stderr and "[2, 0]" in result.stderr


@needs_packages
def test_extensions_triton_and_inductor(heddle):
    source = PROGRAMS / "python/test_cuda_kernels.py"
    result = check_with_pytest(heddle, source)
    assert_causes_are_as_named(result)
    [line] = marked_lines(source, "# <-")
    assert f"{source.name}:{line}" in result.stderr and "out[threadIdx.x] = 2 * in[threadIdx.x];" in result.stderr
    assert "tensor of float32 with shape [4, 8]" in result.stderr and "[4, 0]" in result.stderr
    assert "source[100]" in result.stderr
    assert re.search(r"^checked \d+ launches of \d+ kernels: .*triton_\w+_fused", result.stdout, re.MULTILINE)


@needs_packages
def test_gluon_on_a_b200(heddle):
    source = PROGRAMS / "python/test_gluon_kernels.py"
    result = check_with_pytest(heddle, source, options=["--gpu", "b200"])
    [early] = [error for error in result.errors if error["cause"] == "product-not-awaited"]
    assert marked_lines(source, "# <-") <= lines_of(early, source)


@needs_packages
@pytest.mark.parametrize("build", ["cuda", "cpu"])
@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("x = torch.ones(4, device='cuda'); import triton", 0),
        ("torch.ones(4).sum()", COULD_NOT),
    ],
)
def test_scripts_without_a_launch(heddle, build, script, status):
    result = check_python(heddle, "-c", f"import torch; {script}", HEDDLE_TORCH_BUILD=build)
    assert result.status == status, result.stderr


@needs_packages
def test_every_configuration_of_an_autotuner_is_checked_in_every_run(heddle):
    script = PROGRAMS / "python/autotuned_sum.py"
    for _ in range(2):
        result = check_python(heddle, script)
        assert [error["cause"] for error in result.errors] == ["unordered-blocks"], result.stderr
        assert "--autotune all tried 6 of the autotuners' 6 configurations" in result.stderr
    result = check_python(heddle, script, options=["--autotune", "first"])
    result.assert_clean()
    assert result.report["searched"]["launches_checked"] == 2 and "--autotune first" in result.report["summary"]
    result = check_python(heddle, script, options=["--autotune", "sample"])
    assert "--autotune sample tried 4 of" in result.stderr
    replay = heddle("replay", result.errors[0]["witness"], env={"TRITON_CACHE_DIR": str(heddle.scratch / "replay")})
    assert replay.status == FOUND_ERRORS, replay.stderr


@needs_packages
@pytest.mark.parametrize(
    "script",
    [
        "library = torch.library.Library('aten', 'IMPL'); library.impl('neg', torch.abs, 'CUDA')",
        # As C++ would register it.
        "library = torch.library.Library('a', 'DEF'); library.define('b(Tensor x) -> Tensor')\n"
        "for key in 'CPU', 'CUDA': library.m.impl('b', key, torch.abs, False)\n"
        "torch.ops.a.b(torch.ones(1, device='cuda'))",
    ],
)
def test_the_cpu_build_never_skips_a_cuda_implementation(heddle, script):
    result = check_python(heddle, "-c", f"import torch; {script}", HEDDLE_TORCH_BUILD="cpu")
    assert result.status == COULD_NOT and "Install PyTorch's CUDA build" in result.report["incomplete"][0]


@needs_packages
def test_an_operator_that_nothing_computes_is_unsupported(heddle):
    script = "import torch\ntry: torch.eye(2, device='cuda').to_sparse()\nexcept NotImplementedError: pass"
    result = check_python(heddle, "-c", script)
    assert result.status == COULD_NOT and "`_to_sparse` is unsupported" in result.report["incomplete"][0]


@needs_packages
def test_a_setup_script_finds_a_gpu_under_heddle_build(heddle):
    script = "import torch.utils.cpp_extension as it; print(it.torch.cuda.is_available(), *it._get_cuda_arch_flags())"
    assert heddle("build", "--", PYTHON, "-c", script).stdout == "True -gencode=arch=compute_90,code=sm_90\n"


@needs_packages
def test_a_compiled_gpt_has_the_losses_of_an_h100(heddle):
    result = check_python(heddle, PROGRAMS / "python/small_gpt.py")
    assert (result.status, result.report["verdict"]) == (0, "clean"), result.stderr
    assert list(map(float, result.stdout.split())) == pytest.approx([5.152455, 3.989270, 2.898448], abs=1e-3)
    assert result.report["searched"]["launches_checked"] >= 30
