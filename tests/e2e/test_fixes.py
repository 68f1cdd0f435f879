"""Fixes that heddle has tried, `--patch`, and explanations that name the true cause."""

import json
import os
import re
import shlex
import subprocess

import pytest
from harness import ENVIRONMENT, FOUND_ERRORS, HEDDLE, PROGRAMS, ROOT, execute, nvcc
from test_cases import header

EXPLAINED = ROOT / "tests" / "cases" / "explained"
CORRECT = (PROGRAMS / "fixable.cu").read_text()
BROKEN = re.sub(r".*// needed\n", "", CORRECT).replace("atomicAdd(total", "atomicAdd_block(total")


@pytest.fixture(scope="module")
def explained():
    return nvcc(PROGRAMS / "explained.cu", "-arch=sm_90")


def as_on_windows(text):
    return b"\xef\xbb\xbf" + text.replace("  ", "\t").rstrip().replace("\n", "\r\n").encode()


def test_the_patch_puts_back_what_was_deleted(heddle, tmp_path):
    source = tmp_path / "my kernels.cu"
    source.write_bytes(as_on_windows(BROKEN))
    result = heddle.check("--patch", "fix.patch", source.name, cwd=tmp_path)
    assert result.status == FOUND_ERRORS
    kernels = [error["kernel"] for error in result.errors]
    assert len(set(kernels)) == 6 and all("fix" in error for error in result.errors), result.stderr
    assert result.stderr.count("a patched copy compiles, and exits with 0") == len(kernels)
    assert "`tile[" in result.errors[0]["message"] and "next round of the loop" in result.stderr

    assert execute("git", "apply", "fix.patch", cwd=tmp_path).status == 0
    assert source.read_bytes() == as_on_windows(CORRECT.replace("  // needed", ""))


def test_a_fix_has_no_edit_that_a_later_one_makes_needless(heddle, tmp_path):
    (tmp_path / "bins.cu").write_text(
        "__global__ void sort(int* out) {\n"
        "  __shared__ int bins[16], start[16], sorted[128];\n"
        "  const int t = threadIdx.x, key = (t * 2654435761u >> 9) % 16;\n"
        "  if (t < 16) bins[t] = 0;\n"
        "  const int rank = atomicAdd(&bins[key], 1);\n"
        "  __syncthreads();\n"
        "  if (t < 16) {\n"
        "    int before = 0;\n"
        "    for (int bin = 0; bin < t; ++bin) before += bins[bin];\n"
        "    start[t] = before;\n"
        "  }\n"
        "  __syncthreads();\n"
        "  sorted[start[key] + rank] = key;\n"
        "  __syncthreads();\n"
        "  out[t] = sorted[t];\n"
        "}\n"
        "int main() { int* out; cudaMalloc(&out, 512); sort<<<1, 128>>>(out); cudaDeviceSynchronize(); }\n"
    )
    [error] = heddle.check("bins.cu", cwd=tmp_path).errors
    assert error["code"] == ["__syncthreads();"]


@pytest.mark.parametrize(
    ("kernel", "fix"),
    [
        ("refit", r"__threadfence\(\);  // after line 12\n.*__threadfence\(\);  // after line 13\n"),
        ("buckets", "on line 24, replace `__threadfence_block` with `__threadfence`"),
    ],
)
def test_signals_that_differ_by_lane_get_their_fences(heddle, kernel, fix):
    result = heddle.check(nvcc(PROGRAMS / "lane_signals.cu"), kernel)
    [error] = result.errors
    assert "fix" in error and re.search(fix, result.stderr), result.stderr


def test_a_barrier_is_no_fix_for_a_race_that_also_spans_blocks(heddle):
    result = heddle.check(nvcc(PROGRAMS / "lane_signals.cu"), "lists")
    [error] = result.errors
    assert "fix" not in error and "blocks run in any order" in result.stderr


def test_a_fix_is_withdrawn_if_the_program_still_fails(heddle, tmp_path):
    (tmp_path / "one.cu").write_text(CORRECT.replace("  __syncthreads();  // needed\n", "", 1))
    (tmp_path / "fix.patch").write_text("an earlier run's")
    result = heddle.check("--patch", "fix.patch", "one.cu", "--", "fail", cwd=tmp_path)
    (error,) = result.errors
    assert "exits with status 3" in error["help"] and not error["code"] and "fix" not in error
    assert (tmp_path / "fix.patch").read_text() == ""


def test_patch_never_replaces_the_target(heddle, explained, tmp_path):
    script = tmp_path / "run.sh"
    script.write_text("precious")
    result = heddle("check", "--patch", script, explained, "typed")
    assert "a file for the diff" in result.stderr and script.read_text() == "precious"


def test_a_loop_in_a_header_gets_braces(heddle, explained, tmp_path):
    (error,) = heddle.check("--patch", tmp_path / "fix.patch", explained, "braces").errors
    changed = [line for line in (tmp_path / "fix.patch").read_text().splitlines() if line[0] in "+-"]
    loop = "  for (int half = blockDim.x / 2; half > 0; half /= 2)"
    name = "tests/programs/explained.cuh"
    assert changed == [f"--- a/{name}", f"+++ b/{name}", f"-{loop}", f"+{loop} {{", "+    __syncthreads();", "+  }"]
    assert error["also"]


def test_grouped_findings_keep_their_baselines_and_witnesses(heddle, explained, tmp_path):
    first = heddle.check(explained, "braces")
    (tmp_path / "baseline.json").write_text(json.dumps(first.report))
    (error,) = first.errors
    again = heddle.check("--baseline", tmp_path / "baseline.json", explained, "braces")
    assert again.status == 0 and len(again.report["known"]) == 1 + len(error["also"])
    companion = error["also"][0]
    assert [it["fingerprint"] for it in heddle.reporting("replay", companion["witness"]).errors] == [
        companion["fingerprint"]
    ]
    assert len(heddle.reporting("merge", tmp_path / "baseline.json").errors[0]["also"]) == len(error["also"])


def line_with(text):
    return 1 + [text in line for line in (PROGRAMS / "explained.cu").read_text().splitlines()].index(True)


@pytest.mark.parametrize(
    ("scenario", "before"), [("broadcast", "first = data[100]"), ("butterflies", "for (int stride = count / 4")]
)
def test_the_compiler_has_moved_the_accesses(heddle, explained, scenario, before):
    (error,) = heddle.check(explained, scenario).errors
    assert [change["after_line"] for change in error["fix"]] == [line_with(before)]


def test_two_callers_of_one_function_both_get_their_barrier(heddle, explained):
    (error,) = heddle.check(explained, "twice").errors
    assert len(error["fix"]) == 2 and error["fix"][0]["after_line"] == line_with("slots[threadIdx.x] = value")


def test_a_sample_of_a_large_launch_hides_no_other_race(heddle, explained):
    sampled = heddle.check(explained, "large")
    (error,) = sampled.errors
    # One block was followed, and all were screened with the fix.
    assert error["count"] <= 256 and "in a rerun of the launch" in sampled.stderr
    causes = {error["cause"] for error in heddle.check(explained, "large-with-another").errors}
    assert causes == {"missing-barrier", "unordered-blocks"}


@pytest.mark.parametrize(
    ("scenario", "phrases"),
    [
        ("scan", ["they are in one statement", "__syncwarp()", "the same mistake is behind"]),
        ("returns-early", ["not every thread gets past the condition on line 22"]),
        ("underflow", ["has wrapped below zero", "what -1 becomes"]),
        ("typed", ["`grid[3][7]`", "-2.0 in this order, and 1.5 in the other"]),
        ("functor", ["long_names<..., Smooth>", "launched at tests/programs/explained.cu"]),
        ("graph", ["on device 1, in a graph (number 1)"]),
    ],
)
def test_one_error_names_the_cause(heddle, explained, scenario, phrases):
    result = heddle.check("--devices", 2, explained, scenario)
    (error,) = result.errors
    assert all(phrase in result.stderr for phrase in phrases), result.stderr
    assert scenario in ("typed", "graph") or not error["code"]


@pytest.mark.parametrize("case", sorted(EXPLAINED.glob("*.cu")), ids=lambda case: case.stem)
def test_the_report_for_a_misleading_bug(heddle, case):
    """UPDATE_SNAPSHOTS=1 writes them anew."""
    options, flags = shlex.split(header(case, "options")), shlex.split(header(case, "nvcc"))
    report = heddle.check(*options, case.name, *flags, cwd=EXPLAINED).lasting_stderr
    if os.environ.get("UPDATE_SNAPSHOTS"):
        case.with_suffix(".txt").write_text(report)
    assert report == case.with_suffix(".txt").read_text()


def test_leaks_are_one_line_unless_asked_for(heddle, explained):
    brief = heddle.check(explained, "leak")
    assert brief.stderr.startswith("heddle: 1 allocation (512 bytes) never freed") and brief.stderr.count("\n") == 2
    assert [warning["cause"] for warning in brief.warnings] == ["leak"]
    assert "cudaMalloc(&data, 512)" in heddle.check("--leaks", explained, "leak").stderr


def test_a_finding_is_told_while_the_program_runs(explained, tmp_path):
    command = [HEDDLE, "check", "--witnesses", tmp_path, explained, "slow", tmp_path / "seen"]
    with subprocess.Popen(command, env=ENVIRONMENT, cwd=ROOT, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr is not None
        line = process.stderr.readline()
        (tmp_path / "seen").touch()
        process.stderr.read()
    assert re.match(r"heddle: \d+ s: found at tests/programs/explained.cuh:\d+: unordered", line)


def test_ctest_fails_the_guilty_test_only(heddle, explained, tmp_path):
    tests = {"innocent": "none", "guilty": "typed", "excused": "scan"}
    (tmp_path / "CTestTestfile.cmake").write_text(
        "".join(f'add_test({n} "{explained}" {s})\n' for n, s in tests.items())
    )
    (tmp_path / "heddle.toml").write_text('[[suppress]]\nkernel = "scan"\n')
    result = heddle.check("ctest", "--output-on-failure", cwd=tmp_path)
    assert result.status == FOUND_ERRORS
    assert re.findall(r"\d+ - (\w+) \(Failed\)", result.stdout + result.stderr) == ["guilty"]
    assert "error[data-race]" in result.stdout
    assert re.search(r"found in `.*explained typed`", result.stderr)


def test_ctest_fails_a_test_whose_error_shows_only_at_its_exit(heddle, tmp_path):
    program = nvcc(PROGRAMS / "api_misuse.cu", "-g", "-arch=sm_90", "-rdc=true", "-lcuda")
    (tmp_path / "CTestTestfile.cmake").write_text(f'add_test(late "{program}" capture_never_ended)\n')
    result = heddle.check("ctest", cwd=tmp_path)
    assert re.findall(r"\d+ - (\w+) \(Failed\)", result.stdout + result.stderr) == ["late"]


MEASURE = """
const inView = (node) => {
  const box = node.getBoundingClientRect(), frame = node.closest(".scroll, .source").getBoundingClientRect();
  return box.left >= frame.left && box.left < frame.right && box.bottom <= innerHeight;
};
const seen = (selector) => [...document.querySelectorAll(selector)].filter(inView);
document.body.textContent = JSON.stringify({
  rings: seen(".ring").length, lines: seen(".marked").length, values: seen(".value").map((it) => it.textContent)});
"""


def test_the_page_opens_with_both_accesses_and_their_values(heddle, tmp_path):
    page = tmp_path / "page.html"
    heddle.check("--html", page, "examples/reverse.cu")
    page.write_text(page.read_text().replace("</body>", f"<script>{MEASURE}</script></body>"))
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    options = [f"--user-data-dir={tmp_path / 'profile'}", "--window-size=1280,1024", "--dump-dom"]
    body = re.search(r"<body>(\{.*\})", execute(*browser, *options, page.as_uri()).stdout)
    values = ["stores 32.0", "sees an undefined value or 32.0"]
    assert body and json.loads(body[1]) == {"rings": 2, "lines": 2, "values": values}
