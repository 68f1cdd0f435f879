"""Fails each test during which heddle found an error. The full report follows when pytest has ended."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from heddle import device


def failing_on_errors() -> Generator[None, None, None]:
    before = device.error_count()
    try:
        yield
    finally:
        if device.error_count() != before:
            device.library().heddle_forget_faults()
            pytest.fail(f"heddle: {device.last_error()}", pytrace=False)


pytest_runtest_setup = pytest_runtest_call = pytest_runtest_teardown = pytest.hookimpl(wrapper=True)(failing_on_errors)
