"""Fails each test during which heddle found an error. The full report follows when pytest has ended."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from heddle import device


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call() -> Generator[None, None, None]:
    before = device.error_count()
    yield
    if device.error_count() != before:
        pytest.fail(f"heddle: {device.last_error()}", pytrace=False)
