"""A pytest plugin for PyTorch's tests, which set variables and expect a process each."""

from __future__ import annotations

import os
from collections.abc import Iterator
from unittest import mock

import pytest


@pytest.fixture(autouse=True)
def _restore_environment() -> Iterator[None]:
    with mock.patch.dict(os.environ):
        yield
