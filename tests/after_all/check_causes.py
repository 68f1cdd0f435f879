"""Every cause in the catalogue was produced by some test. `./dev test` runs this last, with the list that the tests
have left in HEDDLE_TEST_CAUSES."""

import os
from pathlib import Path

from harness import HAS_NCCL, catalogue

# `./dev test-python` asserts that these are produced.
NEED_PYTORCH = {"missing-record-stream", "outside-view", "tensor-used-too-soon", "tensor-without-memory"}
NEED_NCCL = {"collective-arguments", "collective-mismatch", "collective-never-joined"}


def test_some_test_produces_every_cause() -> None:
    produced = set(Path(os.environ["HEDDLE_TEST_CAUSES"]).read_text().split())
    untested = NEED_PYTORCH if HAS_NCCL else NEED_PYTORCH | NEED_NCCL
    assert sorted(catalogue() - produced - untested) == []
