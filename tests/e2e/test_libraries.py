"""The stand-ins for closed libraries compute what an H100 does, and their accesses are checked."""

import re
import sys

import pytest
from harness import COULD_NOT, HAS_NCCL, PROGRAMS, TOOLKIT, lines_of, marked_lines, nvcc

LIBRARIES = ["-lcublas", "-lcufft", "-lcurand", "-lcusparse", f"-Xlinker=-rpath={TOOLKIT / 'lib64'}"]
MISTAKES, COLLECTIVES = PROGRAMS / "library_mistakes.cu", PROGRAMS / "collectives.cu"
needs_nccl = pytest.mark.skipif(not HAS_NCCL, reason="NCCL is not installed in the toolkit")


def agree(ours, recorded):
    """A line ends in a hash, or in `VALUE within TOLERANCE`."""
    if " within " not in recorded:
        return ours == recorded
    (label, value, _, _), (gpus_label, gpus, _, tolerance) = ours.rsplit(" ", 3), recorded.rsplit(" ", 3)
    return label == gpus_label and abs(float(value) - float(gpus)) <= float(tolerance)


@pytest.mark.parametrize("library", ["cublas", "cufft", "curand", "cusparse", pytest.param("nccl", marks=needs_nccl)])
def test_results_match_the_gpu(heddle, library):
    recording = (PROGRAMS / "library_survey.h100.txt").read_text()
    recorded = recording.partition(f"[{library}]\n")[2].partition("[")[0].splitlines()
    program = nvcc(PROGRAMS / "library_survey.cpp", *LIBRARIES)
    result = heddle.run(program, library, env={"LD_LIBRARY_PATH": str(TOOLKIT / "lib64")})
    ours = result.stdout.splitlines()[1:]
    assert len(ours) == len(recorded) > 10, result.stderr
    differences = [pair for pair in zip(ours, recorded, strict=True) if not agree(*pair)]
    # docs/libraries.md has this one: an MTGP32 generator (141) that has been used, and then gets another seed.
    known = ["141 i5"] * 2 if library == "curand" else []
    assert [line.partition(":")[0] for line, _ in differences] == known, differences


def check(heddle, source, scenario):
    libraries = LIBRARIES if source == MISTAKES else ["-l:libnccl.so.2", LIBRARIES[-1]]
    return heddle.check("--devices", 3, nvcc(source, "-arch=compute_90", "-g", *libraries), scenario)


def scenarios(pattern):
    return [
        pytest.param(source, *match.groups(), marks=needs_nccl if source == COLLECTIVES else (), id=match[1])
        for source in (MISTAKES, COLLECTIVES)
        for match in re.finditer(pattern, source.read_text(), re.M)
    ]


@pytest.mark.parametrize(("source", "scenario"), scenarios(r'name == "(valid_\w+)"'))
def test_correct_use(heddle, source, scenario):
    result = check(heddle, source, scenario)
    result.assert_clean()
    assert result.warnings == [], result.stderr


@pytest.mark.parametrize(("source", "scenario", "cause"), scenarios(r"// (\w+): ([a-z-]+)$"))
def test_the_mistake_is_found_at_its_call(heddle, source, scenario, cause):
    result = check(heddle, source, scenario)
    assert {error["cause"] for error in result.errors} == {cause}, result.stderr
    assert lines_of(result.errors[0], source) & marked_lines(source, f"// {scenario}:"), result.stderr


def test_a_function_without_a_stand_in_stops_the_run(heddle):
    result = check(heddle, MISTAKES, "unsupported_function")
    assert (result.status, result.stdout, result.report["verdict"]) == (COULD_NOT, "", "incomplete")
    assert "unsupported: curandGeneratePoisson" in result.stderr


def test_a_library_is_replaced_when_it_is_loaded_by_its_path(heddle):
    script = (
        "import ctypes, sys\n"
        "blas, handle = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p()\n"
        "print(blas.cublasCreate_v2(ctypes.byref(handle)), flush=True)\n"
        "blas.cublasSgeqrfBatched(handle)\n"
    )
    result = heddle.check(sys.executable, "-c", script, TOOLKIT / "lib64/libcublas.so.13")
    assert (result.status, result.stdout) == (COULD_NOT, "0\n")
    assert "unsupported: cublasSgeqrfBatched" in result.stderr
