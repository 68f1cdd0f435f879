"""Every cause in the catalogue was produced by some test. `./dev test` runs this last, with the list that the tests
have left in HEDDLE_TEST_CAUSES."""

import os
from pathlib import Path

from harness import catalogue

# `./dev test-python` asserts that these are produced.
NEED_PYTORCH = {"missing-record-stream", "outside-view", "tensor-used-too-soon", "tensor-without-memory"}


def test_some_test_produces_every_cause() -> None:
    produced = set(Path(os.environ["HEDDLE_TEST_CAUSES"]).read_text().split())
    assert sorted(catalogue() - produced - NEED_PYTORCH) == []
