"""Waiting with a time limit."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

_T = TypeVar("_T")


async def within(work: Awaitable[_T], seconds: float | None) -> _T:
    """`asyncio.wait_for`, which before Python 3.12 loses a Ctrl-C that meets the work's end."""
    task = asyncio.ensure_future(work)
    try:
        await asyncio.wait([task], timeout=seconds)
    finally:
        if overdue := task.cancel():
            await asyncio.wait([task])
    if overdue and task.cancelled():
        raise asyncio.TimeoutError
    return task.result()
