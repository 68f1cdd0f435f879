"""The runtime answers wrong calls as CUDA 13.0 does on an H100."""

from harness import PROGRAMS, nvcc

SCENARIOS = ["memory", "launches", "graphs", "sticky", "trap", "assert", "misaligned", "shared"]

# As (the GPU's, heddle's). docs/runtime.md gives the reasons.
BAD_SHAPE = ("cudaErrorInvalidValue", "cudaErrorInvalidConfiguration")
AFTER_RESET = ("cudaErrorDevicesUnavailable", "cudaSuccess")


def test_results_match_the_gpu(heddle):
    program = nvcc(PROGRAMS / "api_errors.cu", "-arch=sm_90")
    ours = [line.split(" -> ") for name in SCENARIOS for line in heddle.run(program, name).stdout.splitlines()]
    recorded = (PROGRAMS / "api_errors.h100.txt").read_text().splitlines()
    differences = [(call, (gpu, got)) for (call, got), gpu in zip(ours, recorded, strict=True) if got != gpu]
    assert [results for _, results in differences] == [BAD_SHAPE] * 6 + [AFTER_RESET], differences
