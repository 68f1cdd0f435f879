"""Witnesses that the first release wrote, in format 1, still replay."""

import json

import pytest
from harness import FOUND_ERRORS, HAS_GCC_OF_STORED_WITNESSES, ROOT

pytestmark = pytest.mark.skipif(not HAS_GCC_OF_STORED_WITNESSES, reason="they need the headers of GCC 12")

STORED = ROOT / "tests/e2e/stored/format-1/witnesses"


def replay(heddle, name):
    path = STORED / f"{name}.witness"
    witness = json.loads(path.read_text())
    assert witness["version"] == 1
    return witness, heddle.reporting("replay", path, "--", *witness["command"])


@pytest.mark.parametrize("name", sorted(path.stem for path in STORED.iterdir() if not path.stem.startswith("outcome")))
def test_the_finding_is_found_again(heddle, name):
    witness, result = replay(heddle, name)
    assert [error["fingerprint"] for error in result.errors] == [witness["fingerprint"]], result.stderr


@pytest.mark.parametrize(
    ("name", "status", "stdout"), [("outcome-wrong", 1, "wrong\n"), ("outcome-hang", FOUND_ERRORS, "")]
)
def test_the_outcome_recurs(heddle, name, status, stdout):
    _, result = replay(heddle, name)
    assert (result.status, result.stdout) == (status, stdout), result.stderr
