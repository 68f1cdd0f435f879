"""Records matrix and texture results on this machine's GPU: python3 -m tools.differential.record_units"""

import hashlib
import json
import lzma
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from . import matrix

ROOT = Path(__file__).parents[2]
PATH = ROOT / "tests/differential/h100_units.json.xz"
SURVEY = ROOT / "tests/programs/texture_survey.cu"
SURVEY_FAMILIES = ["addressing", "formats", "cubemaps", "mipmaps", "surfaces", "surface_updates", "queries"]
SAMPLES = 48


def digest(output: bytes) -> str:
    return hashlib.sha256(output).hexdigest()[:16]


def save(products: dict[str, bytes], surveys: dict[str, str]) -> None:
    summaries = {form: digest(output) for form, output in products.items()}
    PATH.write_bytes(lzma.compress(json.dumps({"matrix": summaries, "textures": surveys}).encode()))


def load() -> Any:
    return json.loads(lzma.decompress(PATH.read_bytes()))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        runner, survey, ptx, inputs = (Path(folder, name) for name in ("runner", "survey", "forms.ptx", "inputs"))
        for source, binary in ((Path(__file__).with_name("matrix_on_gpu.cu"), runner), (SURVEY, survey)):
            subprocess.run(["nvcc", "-arch=sm_90", source, "-o", binary], check=True)
        kernels = [kernel for family in matrix.FAMILIES for kernel in family()]
        ptx.write_text(matrix.module(kernels))
        inputs.write_bytes(matrix.inputs(kernels))
        save(
            matrix.split(kernels, subprocess.check_output([runner, ptx, inputs])),
            {name: subprocess.check_output([survey, name, str(SAMPLES)], text=True) for name in SURVEY_FAMILIES},
        )


if __name__ == "__main__":
    main()
