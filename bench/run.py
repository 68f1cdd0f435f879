#!/usr/bin/env python3
"""Times heddle beside other tools. Build the target `bench` first; docs/performance.md explains the tables."""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import runner
from runner import Measurement, Runner, Tool
from workloads import EMPTY_LAUNCHES, EVERYDAY, GROWING, SORT, WIDER, Workload

Cell = float | None
DEBIAN_POCL = Path("/etc/OpenCL/vendors/pocl.icd")


def ratio(top: Cell, bottom: Cell) -> Cell:
    return top / bottom if top and bottom else None


def milliseconds(measurement: Measurement | None) -> Cell:
    return measurement.best * 1000 if measurement else None


def megabytes(measurement: Measurement | None) -> Cell:
    return measurement.megabytes if measurement else None


def print_row(label: str, cells: Sequence[str]) -> None:
    print(f"| {label:<15} | " + " | ".join(f"{cell:>14}" for cell in cells) + " |", flush=True)


def print_figures(label: str, cells: Sequence[Cell]) -> None:
    print_row(label, ["-" if cell is None else f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}" for cell in cells])


class Benchmark:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.runner = Runner(options.build, options.repeats, options.timeout)

    def heddle(self, command: str, jobs: int | None = None, jit: str | None = None) -> Tool:
        return runner.heddle(self.options.build, command, jobs or self.options.jobs, jit or self.options.jit)

    def measure(self, tool: Tool, workload: Workload, size: str = "large") -> Measurement | None:
        return self.runner.measure(tool, workload, workload.size(self.options.size or size))

    def warm_up(self, tool: Tool, workload: Workload) -> None:
        """Fills the code cache, so that the compiler counts towards neither time nor memory."""
        self.runner.measure(replace(tool, once=True), workload, workload.small)

    def table(self, title: str, workloads: Sequence[Workload], row: Callable[[Workload], dict[str, Cell]]) -> None:
        """A column with a failure in it gets no mean."""
        rows: list[list[Cell]] = []
        for workload in workloads:
            if self.options.kernels and workload.label not in self.options.kernels:
                continue
            cells = row(workload)
            if not rows:
                print(f"\n{title}\n")
                print_row("kernel", list(cells))
                print_row("---", ["---:"] * len(cells))
            rows.append(list(cells.values()))
            print_figures(workload.label, rows[-1])
        if len(rows) > 1:
            columns = [[cell for cell in column if cell] for column in zip(*rows, strict=True)]
            print_figures("geometric mean", [geometric_mean(c) if len(c) == len(rows) else None for c in columns])

    def compare(self, workload: Workload) -> dict[str, Cell]:
        self.warm_up(self.heddle("run"), workload)
        self.warm_up(self.heddle("check"), workload)
        run, check = (self.measure(self.heddle(command), workload) for command in ("run", "check"))
        cells = {"run ms": milliseconds(run), "check ms": milliseconds(check)}
        cells["first check ms"] = check.first * 1000 if check else None
        cells["check / run"] = ratio(cells["check ms"], cells["run ms"])
        cells["memory ratio"] = ratio(megabytes(check), megabytes(run))
        if workload.has_opencl and self.options.pocl:
            times = {
                f"PoCL {number} ms": milliseconds(self.measure(runner.pocl("pocl", icd, self.options.jobs), workload))
                for number, icd in enumerate(self.options.pocl, 1)
            }
            fastest = min((time for time in times.values() if time), default=None)
            cells |= times | {"PoCL / run": ratio(fastest, cells["run ms"])}
        return cells

    def everyday(self) -> None:
        self.table(f"Everyday kernels, {self.options.jobs} threads", EVERYDAY, self.compare)

    def wider(self) -> None:
        self.table(f"Wider set, {self.options.jobs} threads", WIDER, self.compare)

    def against(self, rival: Tool, size: str, thread_counts: Sequence[int]) -> None:
        if not shutil.which(rival.prefix[0]):
            print(f"\n{rival.name}: left out, as {rival.prefix[0]} is not installed")
            return

        def row(workload: Workload) -> dict[str, Cell]:
            theirs = milliseconds(self.measure(rival, workload, size))
            cells = {f"{rival.name} ms": theirs}
            for jobs in thread_counts:
                ours = milliseconds(self.measure(self.heddle("check", jobs), workload, size))
                cells |= {f"check ms, {jobs}": ours, f"speed-up, {jobs}": ratio(theirs, ours)}
            return cells

        self.table(f"Against {rival.name}, {self.options.size or size} inputs, by threads", EVERYDAY, row)

    def oclgrind(self) -> None:
        self.against(runner.oclgrind(self.options.jobs), "small", [self.options.jobs])

    def racecheck(self) -> None:
        self.against(runner.RACECHECK, "large", sorted({self.options.jobs, min(2, self.options.jobs)}))

    def scaling(self) -> None:
        def row(size: str, workload: Workload) -> dict[str, Cell]:
            cells: dict[str, Cell] = {}
            for command in ("run", "check"):
                one, many = (milliseconds(self.measure(self.heddle(command, n), workload, size)) for n in (1, jobs))
                cells |= {f"{command} ms, 1": one, f"{command} speed-up": ratio(one, many)}
            return cells

        jobs = self.options.jobs
        compute_bound = [each for each in EVERYDAY if each.huge]
        for size in [self.options.size] if self.options.size else ["large", "huge"]:
            self.table(f"From 1 to {jobs} threads, {size} inputs", compute_bound, partial(row, size))

    def overhead(self) -> None:
        def launch(workload: Workload) -> dict[str, Cell]:
            thousands = workload.size(self.options.size or "large") / 1000
            return {
                f"{command} us": ratio(milliseconds(self.measure(self.heddle(command), workload)), thousands)
                for command in ("run", "check")
            }

        def cold(workload: Workload) -> dict[str, Cell]:
            with tempfile.TemporaryDirectory() as cache:
                tool = replace(self.heddle("check", jit="hot"), environment={"XDG_CACHE_HOME": cache}, once=True)
                measurement = self.measure(tool, workload, "small")
            return {"check ms": measurement.whole * 1000 if measurement else None}

        self.table("One launch", [EMPTY_LAUNCHES], launch)
        self.table("A whole process with an empty cache", [SORT], cold)

    def growth(self) -> None:
        def row(workload: Workload) -> dict[str, Cell]:
            tool = self.heddle("check")
            self.warm_up(tool, workload)
            small, large = (self.runner.measure(tool, workload, size) for size in (workload.small, workload.large))
            return {
                "size": workload.large,
                "check ms": milliseconds(large),
                "time growth": ratio(milliseconds(large), milliseconds(small)),
                "MB": megabytes(large),
                "memory growth": ratio(megabytes(large), megabytes(small)),
            }

        self.table("From a tenth of the size", GROWING, row)


TABLES = ["everyday", "oclgrind", "racecheck", "wider", "scaling", "overhead", "growth"]


def parse_options() -> argparse.Namespace:
    labels = sorted({workload.label for workload in [*EVERYDAY, *WIDER, *GROWING, EMPTY_LAUNCHES]})
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--kernels", nargs="+", choices=labels, metavar="NAME", help=", ".join(labels))
    parser.add_argument("--size", help="small, large or a number, in place of each table's own")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="threads, for every tool")
    parser.add_argument("--repeats", type=int, default=3, help="the best is shown")
    parser.add_argument("--jit", choices=["always", "hot", "never"], default="always", help="as for heddle")
    parser.add_argument("--cpu-time", action="store_true", help="steadier on a busy machine; use with --jobs 1")
    parser.add_argument("--timeout", type=int, default=300, help="seconds for one process")
    parser.add_argument(
        "--pocl",
        nargs="*",
        type=Path,
        default=[DEBIAN_POCL] if DEBIAN_POCL.exists() else [],
        metavar="ICD",
        help="the .icd files of the PoCL builds to compare with (default: Debian's)",
    )
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[1] / "build")
    options = parser.parse_args()
    if options.size not in (None, "small", "large") and not options.size.isdigit():
        parser.error("--size takes small, large or a number")
    if not (options.build / "bench/everyday_cuda").exists():
        parser.error(f"the programs are missing: cmake --build {options.build} --target all bench")
    if options.cpu_time:
        os.environ["BENCH_CPU_TIME"] = "1"
    return options


def main() -> int:
    benchmark = Benchmark(parse_options())
    for table in benchmark.options.tables:
        getattr(benchmark, table)()
    return 1 if benchmark.runner.failures else 0


if __name__ == "__main__":
    sys.exit(main())
