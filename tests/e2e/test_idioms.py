"""Correct synchronization raises no error, in optimised and debug builds."""

import re

import pytest
from harness import PROGRAMS, nvcc

SOURCE = PROGRAMS / "idioms.cu"
SCENARIOS = re.findall(r'\{"([a-z-]+)", \w+\}', SOURCE.read_text())


@pytest.mark.parametrize("flags", [(), ("-G",)], ids=["optimised", "debug"])
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_idiom_is_clean(heddle, scenario, flags):
    heddle.check(nvcc(SOURCE, "-arch=compute_90", *flags), scenario).assert_clean()
