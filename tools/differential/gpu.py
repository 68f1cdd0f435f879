"""Assembles forms with ptxas and runs them on a GPU, through CuPy."""

import importlib
import re
import subprocess
import tempfile
from pathlib import Path

from . import kernel
from .operands import CASES

THREADS = 128


def _assemble(ptx: str, cubin: Path) -> subprocess.CompletedProcess[str]:
    source = cubin.with_suffix(".ptx")
    source.write_text(ptx)
    return subprocess.run(["ptxas", "-arch=sm_90", source, "-o", cubin], capture_output=True, text=True, check=False)


def accepted(forms: list[str]) -> list[str]:
    """The forms that are valid PTX for sm_90."""
    with tempfile.TemporaryDirectory() as folder:
        while True:
            built = kernel.build(forms)
            outcome = _assemble(built.ptx, Path(folder, "forms.cubin"))
            if outcome.returncode == 0:
                return forms
            refused = {
                int(line) - built.first_line for line in re.findall(r"line (\d+); (?:error|fatal)", outcome.stderr)
            }
            if refused.isdisjoint(range(len(forms))):
                raise RuntimeError(outcome.stderr)
            forms = [form for index, form in enumerate(forms) if index not in refused]


def name() -> str:
    return str(importlib.import_module("cupy").cuda.runtime.getDeviceProperties(0)["name"].decode())


def execute(built: kernel.Kernel) -> bytes:
    cupy = importlib.import_module("cupy")  # only recording needs it
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "forms.cubin")
        _assemble(built.ptx, cubin).check_returncode()
        function = cupy.RawModule(path=str(cubin)).get_function("run")
        outputs = cupy.zeros(built.output_size, cupy.uint8)
        function((CASES // THREADS,), (THREADS,), (cupy.frombuffer(built.inputs, cupy.uint8), outputs))
        return bytes(outputs.get().tobytes())
