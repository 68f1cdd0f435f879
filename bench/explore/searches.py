#!/usr/bin/env python3
"""Times `heddle explore` on the locks of tests/programs/locks.cu, and prints a Markdown table."""

import argparse
import json
import resource
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CASES = [("cas", 4), ("ticket", 4), ("barrier", 4), ("peterson", 2), ("cas", 6), ("ticket", 6), ("barrier", 5)]


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--heddle", type=Path, default=ROOT / "build/bin/heddle")
    parser.add_argument("--jobs", default="1")
    arguments = parser.parse_args()
    print(
        "| Algorithm | Blocks | States | Executions | CPU seconds | Executions per second |\n|---|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "locks")
        subprocess.run(
            ["nvcc", "-arch=sm_90", "-cudart=shared", ROOT / "tests/programs/locks.cu", "-o", program], check=True
        )
        for name, blocks in CASES:
            command = [
                arguments.heddle.resolve(),
                "explore",
                "--jobs",
                arguments.jobs,
                "--json",
                "report.json",
                program,
            ]
            before = children_seconds()
            subprocess.run([*command, name, str(blocks), "1"], cwd=folder, stderr=subprocess.DEVNULL, check=True)
            seconds = children_seconds() - before
            searched = json.loads(Path(folder, "report.json").read_text())["searched"]
            states, executions = searched["states"], searched["executions"]
            print(
                f"| {name} | {blocks} | {states:,} | {executions:,} | {seconds:.2f} | {executions / seconds:,.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
