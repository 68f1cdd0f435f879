"""What a project's CI uses: suppressions, baselines, SARIF, the page, and heddle as it is installed."""

import json
import re
import shutil

import pytest
from harness import BUILD, COULD_NOT, FOUND_ERRORS, HAS_GCC_OF_STORED_WITNESSES, PROGRAMS, ROOT, execute, marked_lines

REVERSE = ROOT / "examples/reverse.cu"


def test_suppressions_in_the_configuration(heddle, scenarios, tmp_path):
    (tmp_path / "heddle.toml").write_text(
        'version = 1\n[[suppress]]\nkind = "data-race"\nkernel = "cla*"\nreason = "any winner will do"\n'
        '[[suppress]]\nfile = "gone/*.cu"\n'
    )
    (tmp_path / "below").mkdir()
    result = heddle.check(scenarios, "clash", cwd=tmp_path / "below")
    result.assert_clean()
    assert [item["justification"] for item in result.report["suppressed"]] == ["any winner will do"]
    assert "heddle.toml:6: unused suppression" in result.stderr and result.stderr.count("unused") == 1
    assert [e["kernel"] for e in heddle.check(scenarios, "clash", "shift", cwd=tmp_path).errors] == ["shift()"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[[suppress]]\nkernal = "x"', "heddle.toml:2: unknown key `kernal`"),
        ('[[suppress]]\nreason = "x"', "heddle.toml:1: this would suppress everything"),
        ('[[suppress]]\nkind = "hang"\nline = "3"', "heddle.toml:3: `line` must be a number"),
        ("version = 2", "needs a newer heddle"),
        ("\n[[suppress", "heddle.toml:2: "),
        ('[[suppress]]\nkind = "memory-error"', "cut the run short"),
    ],
)
def test_a_configuration_cannot_hide_what_went_unchecked(heddle, scenarios, tmp_path, text, message):
    (tmp_path / "heddle.toml").write_text(text)
    result = heddle.check(scenarios, "wild", "clash", cwd=tmp_path)
    assert result.status == COULD_NOT and message in result.stderr


def test_comments_suppress_and_a_baseline_follows_moved_lines(heddle, tmp_path):
    baseline = tmp_path / "baseline.json"
    heddle("check", "--json", baseline, "--witnesses", tmp_path, "examples/reverse.cu")
    source = tmp_path / "reverse.cu"
    source.write_text("// heddle: allow(hang)\n\n" + REVERSE.read_text().replace("  tile[t] =", "\ttile[t]  ="))
    known = heddle.check("--baseline", baseline, source)
    assert (known.report["verdict"], len(known.report["known"])) == ("clean", 1)
    assert "reverse.cu:1: unused suppression" in known.stderr

    source.write_text(REVERSE.read_text().replace("  out[t] =", "  // heddle: allow(data-race) on purpose\n  out[t] ="))
    allowed = heddle.check(source)
    assert [item["justification"] for item in allowed.report["suppressed"]] == ["on purpose"]
    assert allowed.report["verdict"] == "clean" and "unused" not in allowed.stderr


def test_a_baseline_lets_new_findings_through(heddle, scenarios, tmp_path):
    baseline = tmp_path / "baseline.json"
    heddle("check", "--json", baseline, scenarios, "clash", cwd=tmp_path)
    result = heddle.check("--baseline", baseline, scenarios, "clash", "shift")
    assert (result.status, [error["kernel"] for error in result.errors]) == (FOUND_ERRORS, ["shift()"])


def test_files_of_the_first_release_still_open(heddle):
    stored = ROOT / "tests/e2e/stored"
    assert len(heddle.check("--baseline", stored / "version-1.json", "examples/reverse.cu").report["known"]) == 1
    if HAS_GCC_OF_STORED_WITNESSES:
        assert heddle("replay", stored / "version-1.witness", "--", "examples/reverse.cu").status == FOUND_ERRORS


def test_sarif_annotates_both_lines(heddle, tmp_path):
    heddle.check("--sarif", tmp_path / "out.sarif", "examples/reverse.cu")
    (run,) = json.loads((tmp_path / "out.sarif").read_text())["runs"]
    (result,) = run["results"]
    assert result["level"] == "error" and [rule["id"] for rule in run["tool"]["driver"]["rules"]] == [result["ruleId"]]
    places = [location["physicalLocation"] for location in result["locations"] + result["relatedLocations"]]
    assert {place["artifactLocation"]["uri"] for place in places} == {"examples/reverse.cu"}
    assert {place["region"]["startLine"] for place in places} == marked_lines(REVERSE)


def page_text(heddle, tmp_path, command, *target, clicks=()):
    """The page as Chromium draws it, after pressing some of its buttons."""
    page = tmp_path / "page.html"
    heddle.reporting(command, "--witnesses", tmp_path, "--html", page, *target)
    press = "for (const name of %s) [...document.querySelectorAll('button')].find(b => b.textContent == name).click();"
    page.write_text(page.read_text().replace("</body>", f"<script>{press % json.dumps(clicks)}</script></body>"))
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    dom = execute(*browser, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", page.as_uri()).stdout
    return re.sub(r"<script.*?</script>|<style.*?</style>|<[^>]*>", "", dom, flags=re.S)


def test_the_page_steps_through_a_race(heddle, tmp_path):
    text = page_text(heddle, tmp_path, "check", "examples/reverse.cu", clicks=["Go to (1)"])
    assert "error[data-race]" in text and "out[t] = tile[63 - t];" in text and "unordered" in text
    assert re.search(r"block 0, warp \d (writes|reads) tile, bytes", text)


def test_the_page_shows_who_waits(heddle, scenarios, tmp_path):
    text = page_text(heddle, tmp_path, "check", scenarios, "follow")
    assert "has not started" in text and "waits for" in text and "block 1, warp 0 is stuck here" in text


def test_the_page_draws_a_correct_program(heddle, scenarios, tmp_path):
    text = page_text(heddle, tmp_path, "run", scenarios, "calm", clicks=["Back"])
    assert "kernel calm" in text and "block 0 takes slot 0" in text


def test_the_page_shows_a_warp_splitting(heddle, tmp_path):
    text = page_text(heddle, tmp_path, "run", "examples/branch-order.cu")
    assert re.search(r"warp 0 splits into lanes [0-9, -]+ and [0-9]", text)


def test_the_page_draws_each_outcome(heddle, tmp_path):
    text = page_text(heddle, tmp_path, "explore", "examples/branch-order.cu", clicks=["Back"])
    assert 'outcome 1: prints "ok"' in text and 'outcome 2: prints "wrong"' in text
    assert len(re.findall(r"step \d+ of \d+", text)) == 2 and "chosen = a;" in text


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that was moved afterwards."""
    folder = tmp_path_factory.mktemp("installed")
    assert execute("cmake", "--install", BUILD, "--prefix", folder / "first").status == 0
    return (folder / "first").rename(folder / "moved here")


@pytest.mark.unsanitized
def test_a_moved_installation_is_healthy(prefix):
    result = execute(prefix / "bin/heddle", "doctor", cwd=prefix.parent)
    assert result.status == 0 and "found its race" in result.stdout and str(prefix) in result.stdout
    assert "\\-\\-schedules" in (prefix / "share/man/man1/heddle.1").read_text()
    sick = execute(prefix / "bin/heddle", "doctor", env={"CUDACXX": "/absent/nvcc"})
    assert sick.status == COULD_NOT and "missing  nvcc" in sick.stdout


@pytest.mark.unsanitized
def test_a_cmake_project_adds_tests(prefix, tmp_path):
    shutil.copy(PROGRAMS / "command_line.cu", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(user CUDA)\nenable_testing()\n"
        "find_package(heddle 0.1 REQUIRED)\nadd_executable(app command_line.cu)\n"
        "heddle_add_test(NAME calm COMMAND app calm)\nheddle_add_test(NAME clash COMMAND app clash OPTIONS --seed 1)\n"
    )
    configure = [
        "cmake",
        "-GNinja",
        "-B",
        "build",
        f"-DCMAKE_PREFIX_PATH={prefix}",
        "-DCMAKE_CUDA_ARCHITECTURES=90-real",
    ]
    for command in (configure, ["cmake", "--build", "build"]):
        step = execute(*command, cwd=tmp_path)
        assert step.status == 0, step.stdout + step.stderr
    output = execute("ctest", "--test-dir", "build", "--output-on-failure", cwd=tmp_path).stdout
    assert re.search(r"calm \.+ +Passed", output) and "--> " + str(tmp_path / "command_line.cu") in output


@pytest.mark.unsanitized
def test_an_unmodified_cmake_project(heddle, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(user CUDA)\nenable_testing()\n"
        f'add_executable(app "{REVERSE}")\n'
        "set_target_properties(app PROPERTIES CUDA_ARCHITECTURES 80-real LINK_FLAGS -s)\n"
        "add_test(NAME first COMMAND app)\nadd_test(NAME second COMMAND app)\n"
    )
    for command in (["cmake", "-B", "build"], ["make", "-C", "build"]):
        step = heddle("build", "--", *command, cwd=tmp_path)
        assert step.status == 0 and "warning" not in step.stderr, step.stdout + step.stderr
    result = heddle.check("ctest", "--test-dir", "build", cwd=tmp_path)
    assert [{place["line"] for place in error["locations"]} for error in result.errors] == [marked_lines(REVERSE)]
    assert "in 2 processes" in result.stderr
