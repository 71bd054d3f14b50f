"""Two ways of waiting that asyncio lacks."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import TypeVar

from ringcheck.process.clock import awake_time

_T = TypeVar("_T")
_MAX_SLEEP_SECONDS = 3600.0  # a deadline may be infinite


async def all_of(work: Iterable[Awaitable[_T]]) -> list[_T]:
    """As `asyncio.gather`, but an error waits for the rest, so that no launch is left running."""
    results = []
    for result in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results


async def doze(stirred: asyncio.Event, deadline: float) -> None:
    """Waits for the event or the deadline. It runs once per test, so it makes no task."""
    seconds = min(deadline - awake_time(), _MAX_SLEEP_SECONDS)
    alarm = asyncio.get_running_loop().call_later(seconds, stirred.set)
    try:
        await stirred.wait()
    finally:
        alarm.cancel()
        stirred.clear()
