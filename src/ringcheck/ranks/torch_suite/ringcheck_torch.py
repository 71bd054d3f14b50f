"""A pytest plugin for PyTorch's tests, which expect a process each and bury their assertions."""

from __future__ import annotations

import os
import re
from collections.abc import Generator, Iterator
from itertools import dropwhile
from typing import Any
from unittest import mock

import pytest

# As MultiProcessTestCase and MultiThreadedTestCase introduce the traceback of each rank.
_QUOTE = re.compile(r"(?:Process|Thread) (\d+) exited with (?:error code \d+ and )?exception:\n")
_TRACEBACK = "Traceback (most recent call last):\n"
_TRAILER = re.compile(
    r"\n\s*(?:To execute this test, run|Exception raised from |C\+\+ CapturedTraceback)"
)
_MAX_LENGTH = 400


@pytest.fixture(autouse=True)
def _restore_environment() -> Iterator[None]:
    with mock.patch.dict(os.environ):
        yield


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport() -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.failed and (crash := getattr(report.longrepr, "reprcrash", None)):
        crash.message = one_line_reason(crash.message)


def one_line_reason(message: str) -> str:
    """Returns the exception of the ranks, whose tracebacks PyTorch's test classes quote."""
    own, *quoted = _QUOTE.split(message)
    ranks: dict[str, list[str]] = {}
    for rank, traceback in zip(quoted[::2], quoted[1::2]):  # noqa: B905 (Python 3.8)
        ranks.setdefault(_exception_of(traceback), []).append(rank)
    if not ranks:
        return _exception_of(own)
    # The others may only have lost their connection to the rank whose assertion failed.
    cause = min(ranks, key=lambda exception: not exception.startswith("AssertionError"))
    who = ranks.pop(cause)
    others = sorted((rank for group in ranks.values() for rank in group), key=int)
    return f"{_name(who)}: {cause}" + (f" ({_name(others)} failed too)" if others else "")


def _exception_of(text: str) -> str:
    """Returns what follows the frames of the last traceback, or else the whole text."""
    _, found, last = text.rpartition(_TRACEBACK)
    lines = dropwhile(lambda line: bool(found) and line[:1] in ("", " "), last.split("\n"))
    exception = _TRAILER.split("\n".join(lines))[0]
    return " ".join(exception.split())[:_MAX_LENGTH]


def _name(ranks: list[str]) -> str:
    return f"{'ranks' if ranks[1:] else 'rank'} {', '.join(ranks)}"
