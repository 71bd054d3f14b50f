"""The clock of every time limit. It stands still while ringcheck cannot run.

Ctrl-Z, a scheduler or a frozen container may stop ringcheck for hours, and the work is not to blame
for that. Not all of them send a signal, so the clock is read often and skips any long gap.
"""

import asyncio
import threading
import time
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
            if self.held:
                self.skipped += gap
            elif gap > _MAX_GAP_SECONDS:
                self.skipped += gap - _MAX_GAP_SECONDS
            self._last_read = real
            self._keep_ticking()
            return real - self.skipped

    def _keep_ticking(self) -> None:
        try:  # cheaper than `suppress`, and the clock is read twice for each test
            loop = asyncio.get_running_loop()
        except RuntimeError:
            return
        if loop not in self._loops:
            self._loops.add(loop)
            loop.call_later(_TICK_SECONDS, self._tick)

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
