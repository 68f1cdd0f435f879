import shutil

import pytest
from harness import PROGRAMS, SANITIZER, SANITIZER_REPORTS, Heddle, nvcc


@pytest.fixture
def heddle(tmp_path):
    """Runs the built command line: `heddle.check(PROGRAMS / "x.cu", "--", "scenario")`."""
    return Heddle(tmp_path)


@pytest.fixture(scope="session")
def scenarios():
    """tests/programs/command_line.cu, built."""
    return nvcc(PROGRAMS / "command_line.cu")


def pytest_runtest_setup(item):
    if SANITIZER and item.get_closest_marker("unsanitized"):
        pytest.skip("not for a sanitizer build")


@pytest.fixture(autouse=bool(SANITIZER))
def no_sanitizer_report():
    """A report from any process fails the test, whatever became of that process's status."""
    SANITIZER_REPORTS.mkdir(parents=True, exist_ok=True)
    yield
    reports = "".join(path.read_text(errors="replace") for path in SANITIZER_REPORTS.iterdir())
    shutil.rmtree(SANITIZER_REPORTS)
    if reports:
        pytest.fail(reports, pytrace=False)
