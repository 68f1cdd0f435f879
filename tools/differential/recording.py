"""A GPU's results: a digest for each exact form, and every value for each approximate one."""

import base64
import json
import lzma
from dataclasses import asdict, dataclass
from pathlib import Path

from . import verdict

PATH = Path(__file__).parents[2] / "tests/differential/h100.json.xz"


@dataclass(frozen=True)
class Recording:
    device: str
    families: dict[str, dict[str, str]]  # by form

    @staticmethod
    def load(path: Path = PATH) -> "Recording":
        return Recording(**json.loads(lzma.decompress(path.read_bytes())))

    def save(self, path: Path) -> None:
        path.write_bytes(lzma.compress(json.dumps(asdict(self), indent=0).encode()))


def summarise(form: str, results: bytes) -> str:
    return base64.b16encode(results).decode() if verdict.is_approximate(form) else verdict.digest(form, results)


def disagreement(form: str, results: bytes, summary: str) -> str | None:
    if not verdict.is_approximate(form):
        return None if verdict.digest(form, results) == summary else "some bits differ"
    failures = verdict.beyond_stated_error(form, results, base64.b16decode(summary))
    return f"{len(failures)} cases are out of bounds: {'; '.join(failures[:4])}" if failures else None
