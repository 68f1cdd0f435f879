"""Past a stated limit comes a quick refusal. These run under a cap on CPU time and memory."""

import json

import pytest
from harness import COULD_NOT, FOUND_ERRORS, HEDDLE, PROGRAMS, execute, nvcc

pytestmark = pytest.mark.unsanitized

MIB = 1 << 20


def capped(*words, seconds=10, memory=1024 * MIB, **options):
    """The cap is on written memory, since the device reserves far more addresses than it uses."""
    return execute("prlimit", f"--cpu={seconds}", f"--data={memory}", "--stack=1000000", HEDDLE, *words, **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"version": 1, "command": ' + "[" * 1_000_000 + "]" * 1_000_000 + "}", "is not a witness"),
        ("[" + "{}," * 1_000_000 + "{}]", "is not a witness"),
        (" " * 5_000_000, "larger than the limit"),
    ],
    ids=["deep", "wide", "large"],
)
def test_a_monstrous_witness(tmp_path, text, message):
    (tmp_path / "witness").write_text(text)
    result = capped("replay", tmp_path / "witness")
    assert result.status == COULD_NOT and message in result.stderr


@pytest.mark.parametrize(("option", "size"), [("--config", 16 * MIB + 1), ("--baseline", 1024 * MIB + 1)])
def test_a_file_that_is_too_large_is_not_read(tmp_path, option, size):
    with open(tmp_path / "large", "wb") as file:
        file.truncate(size)
    result = capped("check", option, tmp_path / "large", "true", memory=64 * MIB)
    assert result.status == COULD_NOT and "larger than the limit" in result.stderr


@pytest.mark.parametrize("text", ["a = " + "[" * 100_000, "a" + ".a" * 100_000 + " = 1"], ids=["lists", "keys"])
def test_a_deeply_nested_configuration(tmp_path, text):
    (tmp_path / "heddle.toml").write_text(text)
    result = capped("check", "true", cwd=tmp_path)
    assert result.status == COULD_NOT and "heddle.toml:1: " in result.stderr


def test_endless_recursion(scenarios, tmp_path):
    result = capped("check", scenarios, "recurse", cwd=tmp_path)
    assert result.status == FOUND_ERRORS and "stack" in result.stderr


def test_more_memory_than_the_device_has(scenarios, tmp_path):
    result = capped("check", scenarios, "huge", "calm", cwd=tmp_path)
    assert (result.status, result.stdout) == (0, "cudaErrorMemoryAllocation\nok\n")


def test_a_cap_on_addresses_is_named(scenarios, tmp_path):
    result = execute("prlimit", f"--as={4096 * MIB}", HEDDLE, "check", scenarios, "calm", cwd=tmp_path)
    assert result.status == COULD_NOT and "ulimit -v" in result.stderr


def test_too_many_findings(tmp_path):
    program = nvcc(PROGRAMS / "many_findings.cu", "-lcuda")
    result = capped("check", "--json", "report.json", program, 330, seconds=40, memory=2048 * MIB, cwd=tmp_path)
    assert result.status == FOUND_ERRORS and "only the first 50000 findings were kept" in result.stderr
    assert result.stderr.count("error[data-race]") == 100 and "49900 more findings not shown" in result.stderr
    assert len(json.loads((tmp_path / "report.json").read_text())["findings"]) == 50_000
