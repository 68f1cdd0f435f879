"""Compares textures and surfaces with an H100's results. docs/textures.md gives the tolerances."""

import struct

import pytest
from harness import Heddle

from tools.differential import record_units

RECORDED = record_units.load()["textures"]

# The first rule whose words all appear in a lookup's name gives its tolerance. Texels lie in [-1, 1].
TOLERANCES = [
    (["grad"], 2**-8),
    (["srgb=1"], 2**-8),
    (["cube", "filter=1", "seamless=1"], 2**-9),
    (["f16x2", "filter=1"], 2**-12),
    (["filter=1", "read=1"], 2**-15 + 2**-23),
    (["filter=1"], 2**-23),
    (["mip=1"], 2**-23),
]


def agrees(ours, theirs):
    name = theirs.split(":")[0]
    tolerance = next((bound for words, bound in TOLERANCES if all(word in name for word in words)), None)
    if ours == theirs or tolerance is None or not ours.startswith(name) or "cudaError" in ours + theirs:
        return ours == theirs
    first, second = (
        [struct.unpack("<f", struct.pack("<I", int(word, 16)))[0] for word in line.split(":")[1].split()]
        for line in (ours, theirs)
    )
    return all(abs(a - b) <= tolerance for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize("family", RECORDED)
def test_results_match_the_gpu(tmp_path, family):
    result = Heddle(tmp_path).check(record_units.SURVEY, "--", family, record_units.SAMPLES)
    assert (result.status, result.errors) == (0, []), result.stderr
    lines = zip(result.stdout.splitlines(), RECORDED[family].splitlines(), strict=True)
    assert [theirs.split(":")[0] for ours, theirs in lines if not agrees(ours, theirs)] == []
