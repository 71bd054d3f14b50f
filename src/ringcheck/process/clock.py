"""The clock of every time limit. It stands still while ringcheck cannot run.

Ctrl-Z, a scheduler or a frozen container may stop ringcheck for hours, and the work is not to blame
for that. Not all of them send a signal, so the clock is read often and skips any long gap.
"""

import asyncio
import threading
import time
from contextlib import suppress
from weakref import WeakSet

_TICK_SECONDS = 0.2
_MAX_GAP_SECONDS = 0.5


class _Clock:
    def __init__(self) -> None:
        self.skipped = 0.0
        self.held = False
        self._last_read = time.monotonic()
        self._lock = threading.Lock()
        self._loops: WeakSet[asyncio.AbstractEventLoop] = WeakSet()

    def read(self) -> float:
        with self._lock:
            real = time.monotonic()
            gap = real - self._last_read
            self.skipped += gap if self.held else max(gap - _MAX_GAP_SECONDS, 0)
            self._last_read = real
            with suppress(RuntimeError):  # no loop is running
                if (loop := asyncio.get_running_loop()) not in self._loops:
                    self._loops.add(loop)
                    loop.call_later(_TICK_SECONDS, self._tick)
            return real - self.skipped

    def _tick(self) -> None:
        self.read()
        asyncio.get_running_loop().call_later(_TICK_SECONDS, self._tick)


_CLOCK = _Clock()


def awake_time() -> float:
    """Returns seconds as `time.monotonic` does, less those in which ringcheck was suspended.

    Use it in a running event loop. A timer that wakes at a deadline must look at it again.
    """
    return _CLOCK.read()


def hold_clock(held: bool) -> None:
    """Stops or restarts the clock, for a suspension of the work alone."""
    _CLOCK.read()
    _CLOCK.held = held


def seconds_suspended() -> float:
    """Returns how much time the clock has skipped so far."""
    _CLOCK.read()
    return _CLOCK.skipped
