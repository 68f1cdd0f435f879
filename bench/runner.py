"""Runs one workload under one tool."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from workloads import Workload


@dataclass(frozen=True)
class Tool:
    name: str
    prefix: Sequence[str | Path]
    environment: Mapping[str, str] = field(default_factory=dict)
    opencl: bool = False
    # Too slow to repeat. Its start-up is spent on the small size first, if that is not the size to be timed.
    once: bool = False


@dataclass(frozen=True)
class Measurement:
    best: float  # seconds in kernels
    first: float
    whole: float  # seconds for the whole process
    megabytes: float


def heddle(build: Path, command: str, jobs: int, jit: str) -> Tool:
    return Tool(command, [build / "bin/heddle", command, "--jobs", str(jobs), "--jit", jit])


def pocl(name: str, icd: Path, jobs: int) -> Tool:
    threads = {"POCL_MAX_PTHREAD_COUNT": str(jobs), "POCL_CPU_MAX_CU_COUNT": str(jobs)}
    return Tool(name, [], {"OCL_ICD_VENDORS": str(icd), **threads}, opencl=True)


def oclgrind(jobs: int) -> Tool:
    return Tool("oclgrind", ["oclgrind", "--data-races", "--num-threads", str(jobs)], opencl=True, once=True)


RACECHECK = Tool("racecheck", ["compute-sanitizer", "--tool", "racecheck", "--error-exitcode", "1"], once=True)


@dataclass
class Runner:
    build: Path
    repeats: int
    timeout: int
    failures: int = 0

    def measure(self, tool: Tool, workload: Workload, size: int) -> Measurement | None:
        """None, after a message, if the result was wrong or the tool reported an error or took too long."""
        program = self.build / "bench" / ("everyday_opencl" if tool.opencl else workload.program)
        sizes = dict.fromkeys([workload.small, size] if tool.once else [size])
        arguments = [workload.name, 1 if tool.once else self.repeats, *sizes]
        command = [str(word) for word in ["timeout", self.timeout, *tool.prefix, program, *arguments]]
        with tempfile.TemporaryFile("w+") as log:
            start = time.monotonic()
            process = subprocess.Popen(command, stdout=log, stderr=log, env={**os.environ, **tool.environment})
            _, process.returncode, usage = os.wait4(process.pid, 0)
            whole = time.monotonic() - start
            log.seek(0)
            output = log.read()
        lines = [line.split()[1:] for line in output.splitlines() if line.startswith("seconds ")]
        if process.returncode != 0 or len(lines) != len(sizes):
            self.failures += 1
            status = os.waitstatus_to_exitcode(process.returncode)
            print(f"{' '.join(command)}: status {status}\n{output[-1500:]}", file=sys.stderr)
            return None
        seconds = [float(word) for word in lines[-1]]
        return Measurement(min(seconds), seconds[0], whole, usage.ru_maxrss / 1024)
