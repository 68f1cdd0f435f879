import pytest
from harness import PROGRAMS, Heddle, nvcc


@pytest.fixture
def heddle(tmp_path):
    """Runs the built command line: `heddle.check(PROGRAMS / "x.cu", "--", "scenario")`."""
    return Heddle(tmp_path)


@pytest.fixture(scope="session")
def scenarios():
    """tests/programs/command_line.cu, built."""
    return nvcc(PROGRAMS / "command_line.cu")
