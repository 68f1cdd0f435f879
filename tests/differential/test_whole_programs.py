"""Generated programs agree with what they did on an H100. docs/internals/generated-programs.md has the rules."""

import dataclasses
import os
from pathlib import Path
from unittest import mock

import pytest
from harness import BUILD, DRIVER_FOR_LINKER, HEDDLE

from tools.whole_programs import recording, verdict
from tools.whole_programs.program import BATCH, Intent, make_program

RECORDED = recording.load(Path(__file__).with_name("h100_programs.json.xz"))


@pytest.fixture(scope="module")
def binaries():
    batches = [recording.batch_of(seed) for seed in RECORDED if seed % BATCH == 0]
    with mock.patch.dict(os.environ, DRIVER_FOR_LINKER):
        built = [(recording.build(batch, BUILD / "whole-programs"), batch) for batch in batches]
    return {program.seed: binary for binary, batch in built for program in batch}


@pytest.mark.unsanitized  # each program ends itself after 20 seconds
def test_programs_agree_with_the_gpu(binaries):
    problems = {}
    for seed, recorded in RECORDED.items():
        program = make_program(seed)
        assert recording.digest(program.source) == recorded["source"], "the generator has changed; record again"
        run = verdict.run_under_heddle(HEDDLE, binaries[seed], seed)
        if problem := verdict.disagreement(program, recorded["output"], run):
            problems[seed] = problem
    assert problems == {}


RAN, REFUSED = "work: copy -> cudaSuccess\nend\n", "work: copy -> cudaErrorInvalidValue\nend\n"


@pytest.mark.parametrize(
    ("intent", "on_gpu", "run"),
    [
        (Intent.DOUBTFUL, REFUSED, verdict.Run(REFUSED, "clean", set())),
        (Intent.DOUBTFUL, RAN, verdict.Run(REFUSED, "findings", {"api-misuse"})),
        (Intent.KERNEL_MISTAKE, "program 0\n", verdict.Run("program 0\n", "clean", set())),
        (Intent.NO_ORDER, "value: a = 1\nend\n", verdict.Run("value: a = 2\nend\n", "clean", set())),
        (Intent.VALID, RAN, verdict.Run(RAN, "findings", {"data-race"})),
        (Intent.VALID, RAN, verdict.Run(RAN, "incomplete", set())),
    ],
)
def test_each_rule_can_be_broken(intent, on_gpu, run):
    assert verdict.disagreement(dataclasses.replace(make_program(0), intent=intent), on_gpu, run)
