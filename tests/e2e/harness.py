"""What the end-to-end tests share. The build is found in HEDDLE_BUILD, by default build/."""

import fcntl
import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("HEDDLE_BUILD", ROOT / "build")).resolve()
HEDDLE = BUILD / "bin" / "heddle"
PROGRAMS = ROOT / "tests" / "programs"
ENVIRONMENT = {**os.environ, "HEDDLE_CACHE": str(BUILD / "test-cache")}

SANITIZER = "HEDDLE_SANITIZE:STRING=\n" not in (BUILD / "CMakeCache.txt").read_text()
SANITIZER_REPORTS = BUILD / "sanitizer-reports" / str(os.getpid())
if SANITIZER:
    # The runtime is also loaded into the programs, whose leaks, crashes and huge allocations are their own business.
    options = f"log_path='{SANITIZER_REPORTS}/report':handle_segv=0:allocator_may_return_null=1"
    ENVIRONMENT["ASAN_OPTIONS"] = f"{options}:detect_leaks=0"
    ENVIRONMENT["UBSAN_OPTIONS"] = f"{options}:print_stacktrace=1"
    # The device handles faults in the thread that made them, so its handler may do what that thread may.
    ENVIRONMENT["TSAN_OPTIONS"] = f"{options}:report_signal_unsafe=0"

TOOLKIT = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parents[1]
HAS_NCCL = (TOOLKIT / "include/nccl.h").exists()
# NVIDIA's Python packages have no libcuda.so.
DRIVER_FOR_LINKER = {"LIBRARY_PATH": str(BUILD / "lib/heddle")}
# The first release's witnesses have a digest that covers GCC's own headers. The stored ones were made with GCC 12.
HAS_GCC_OF_STORED_WITNESSES = subprocess.check_output(["g++", "-dumpversion"], text=True).strip() == "12"

TIER = ["--jit", os.environ["HEDDLE_TEST_JIT"]] if "HEDDLE_TEST_JIT" in os.environ else []

FOUND_ERRORS = 66
COULD_NOT = 125

Json = dict[str, Any]
Word = str | Path | int


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str
    report: Json  # empty unless the command wrote one

    def findings(self, severity: str) -> list[Json]:
        return [finding for finding in self.report["findings"] if finding["severity"] == severity]

    @property
    def errors(self) -> list[Json]:
        return self.findings("error")

    @property
    def warnings(self) -> list[Json]:
        return self.findings("warning")

    @property
    def lasting_stderr(self) -> str:
        """Without what depends on the machine's speed and folders."""
        return re.sub(r"\S+\.witness", "WITNESS", re.sub(r"^heddle: \d+ s: .*\n", "", self.stderr, flags=re.M))

    def assert_clean(self, stdout: str = "ok\n") -> None:
        assert (self.status, self.stdout, self.report["verdict"]) == (0, stdout, "clean"), self.stdout + self.stderr

    def assert_only_refusals(self, *causes: str) -> None:
        """For a program that makes wrong calls on purpose, to check their statuses."""
        assert (self.stdout, {error["cause"] for error in self.errors}) == ("ok\n", set(causes)), self.stderr

    def assert_finds_only(self, cause: str, source: Path, scenario: str) -> None:
        assert (self.status, {error["cause"] for error in self.errors}) == (FOUND_ERRORS, {cause}), self.stderr
        assert_names_its_lines(self.errors[0], source, scenario)
        assert "wrong" not in self.stdout


def assert_names_its_lines(finding: Json, source: Path, scenario: str) -> None:
    """Those whose comment has the scenario among its words."""
    comments = (line.partition("// ")[2].split() for line in source.read_text().splitlines())
    marked = {number for number, words in enumerate(comments, 1) if scenario in words}
    assert marked and marked <= lines_of(finding, source)


def catalogue() -> set[str]:
    """The causes, as the build has listed them from src/report/causes."""
    return set(re.findall(r"[\w-]+", (BUILD / "generated/session/cause_names.inc").read_text()))


def note_causes(report: str) -> None:
    """For tests/after_all, which checks that every cause has been produced."""
    if "HEDDLE_TEST_CAUSES" in os.environ:
        with open(os.environ["HEDDLE_TEST_CAUSES"], "a") as causes:
            causes.write("".join(f"{cause}\n" for cause in set(re.findall(r'"cause": *"([\w-]+)"', report))))


def lines_of(finding: Json, source: Path) -> set[int]:
    return {place["line"] for place in finding["locations"] if Path(place["file"]).name == source.name}


def marked_lines(source: Path, marker: str = "// <-") -> set[int]:
    return {number for number, line in enumerate(source.read_text().splitlines(), 1) if marker in line}


def execute(
    *words: Word, cwd: Path = ROOT, env: dict[str, str] | None = None, timeout: float = 300, may_interpret: bool = False
) -> Result:
    """Runs any command. On a timeout, its children are ended too."""
    with subprocess.Popen(
        [str(word) for word in words],
        cwd=cwd,
        env={**ENVIRONMENT, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    # The JIT gives way to the interpreter when it fails, and no result would show that.
    assert may_interpret or "is interpreted, which is slow" not in stderr, stderr
    return Result(process.returncode, stdout, stderr, {})


class Heddle:
    """Commands run in the project's root unless `cwd` says otherwise, so that all tests share compiled programs."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch

    def __call__(self, *words: Word, **options: Any) -> Result:
        """Exactly this command line."""
        return execute(HEDDLE, *words, **options)

    def reporting(self, command: str, *words: Word, **options: Any) -> Result:
        """Adds --json, and reads the report."""
        path = self.scratch / "report.json"
        path.unlink(missing_ok=True)
        result = self(command, "--json", path, *words, **options)
        assert path.exists(), result.stderr
        result.report = json.loads(path.read_text())
        note_causes(path.read_text())
        return result

    def check(self, *words: Word, **options: Any) -> Result:
        return self.reporting("check", *TIER, "--witnesses", self.scratch, *words, **options)

    def explore(self, *words: Word, **options: Any) -> Result:
        return self.reporting("explore", "--witnesses", self.scratch, *words, **options)

    def run(self, *words: Word, **options: Any) -> Result:
        return self.reporting("run", *TIER, "--witnesses", self.scratch, *words, **options)


def nvcc(source: Path, *flags: Word, plain: bool = False) -> Path:
    """A binary, kept until the source changes. It is built under `heddle build`, unless `plain` asks for bare nvcc."""
    key = hashlib.sha256(repr((source.read_bytes(), str(source), flags, plain)).encode()).hexdigest()[:16]
    binary = BUILD / "test-programs" / key / source.stem
    binary.parent.mkdir(parents=True, exist_ok=True)
    with open(binary.parent / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not binary.exists():
            wrapper: list[Word] = [] if plain else [HEDDLE, "build", "--"]
            result = execute(*wrapper, "nvcc", source, *flags, "-o", binary, env=DRIVER_FOR_LINKER if plain else None)
            assert result.status == 0, result.stderr
    return binary
