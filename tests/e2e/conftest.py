import pytest
from harness import Heddle


@pytest.fixture
def heddle(tmp_path):
    """Runs the built command line: `heddle.check(PROGRAMS / "x.cu", "--", "scenario")`."""
    return Heddle(tmp_path)
