"""What both conformance scripts need: their options, one compiled program for many tests, and heddle's report."""

import argparse
import csv
import hashlib
import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
TIME_LIMIT_S = 120


@dataclass(frozen=True)
class Answer:
    """heddle's JSON report, or why there is none that settles the question."""

    report: dict[str, Any]
    problem: str = ""


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="the tests, with their expected.csv")
    parser.add_argument("--heddle", type=Path, default=ROOT / "build/bin/heddle")
    parser.add_argument("--work", type=Path, default=ROOT / "build/conformance", help="keeps the generated programs")
    parser.add_argument("--only", type=re.compile, default="", metavar="REGEX", help="run only the matching tests")
    return parser


def expectations(folder: Path) -> list[dict[str, str]]:
    table = folder / "expected.csv"
    if not table.is_file():
        sys.exit(f"{table} does not exist")
    with table.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def compiled(source: str, name: str, work: Path, *flags: str) -> Path:
    """Compiles a program, unless an earlier run has compiled the same text."""
    work.mkdir(parents=True, exist_ok=True)
    program = work.resolve() / f"{name}-{hashlib.sha256(source.encode()).hexdigest()[:12]}"
    if not program.exists():
        file = program.with_suffix(".cu")
        file.write_text(source)
        command = ["nvcc", "-arch=compute_90", "-code=compute_90", "-cudart=shared", "-lineinfo", "-w", *flags]
        subprocess.run([*command, file, "-o", program], check=True)
    return program


def ask(heddle: Path, verb: str, *arguments: str) -> Answer:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [str(heddle.resolve()), verb, "--json", str(report), *arguments]
        try:
            run = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=TIME_LIMIT_S, check=False)
        except subprocess.TimeoutExpired:
            return Answer({}, f"no answer in {TIME_LIMIT_S} s")
        if run.returncode not in (0, 66) or not report.exists():
            last_words = " ".join(run.stderr.strip().splitlines()[-2:])
            return Answer({}, f"status {run.returncode}: {last_words}")
        return Answer(json.loads(report.read_text()))
