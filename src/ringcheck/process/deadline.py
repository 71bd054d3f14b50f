"""Waiting with a time limit."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from ringcheck.process.clock import awake_time

_T = TypeVar("_T")


async def within(work: Awaitable[_T], seconds: float | None) -> _T:
    """Returns the work's result, or raises `asyncio.TimeoutError` after so much `awake_time`.

    Before Python 3.12, `asyncio.wait_for` also loses a Ctrl-C that meets the work's end.
    """
    task = asyncio.ensure_future(work)
    try:
        deadline = awake_time() + (seconds or 0)
        await asyncio.wait([task], timeout=seconds)
        while not task.done() and (left := deadline - awake_time()) > 0:
            await asyncio.wait([task], timeout=left)
    finally:
        if overdue := task.cancel():
            await asyncio.wait([task])
    if overdue and task.cancelled():
        raise asyncio.TimeoutError
    return task.result()
