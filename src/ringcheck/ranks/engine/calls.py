"""Calls of C functions that are prepared beforehand, and then made back to back."""

import ctypes
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ringcheck.ranks.engine.identity import Function
from ringcheck.ranks.engine.native_loop import MAX_ARGUMENTS, ROW_WORDS, STATUS_WORD, native_loop

_WORD_MASK = (1 << 64) - 1
_ROW_BYTES = 8 * ROW_WORDS
_TRIES = 256  # of a busy function, as in the native loop


class CFunction(NamedTuple):
    """A function whose arguments are all integers or pointers."""

    name: str
    address: int
    # Makes the error for a status other than 0. None if the function returns no status.
    error: Callable[[str, int], Exception] | None
    busy_status: int = 0  # after which it is called again

    @classmethod
    def of(
        cls, function: Function, error: Callable[[str, int], Exception] | None, busy_status: int = 0
    ) -> "CFunction":
        address = ctypes.cast(function, ctypes.c_void_p).value or 0
        return cls(function.__name__, address, error, busy_status)

    def __call__(self, *arguments: int) -> "Call":
        return Call(self, arguments)


class Call(NamedTuple):
    function: CFunction
    arguments: tuple[int, ...]


class CallList:
    def __init__(self, calls: Sequence[Call]) -> None:
        self._calls, self._loop = calls, native_loop()
        if self._loop:
            self._table = np.array(list(map(_row, calls)), np.uint64)
            self._start: int = self._table.ctypes.data
        else:
            self._bound = list(map(_through_ctypes, calls))

    def run(self, while_busy: Callable[[], None] = lambda: None) -> None:
        """`while_busy` is called now and then as long as a function says that it is busy."""
        at = 0
        while stop := self._run_from(at):
            at, status = stop
            function = self._calls[at].function
            if function.error and status != function.busy_status:
                raise function.error(function.name, status)
            while_busy()

    def _run_from(self, first: int) -> tuple[int, int] | None:
        """Returns the call that stopped the list, and its status."""
        if self._loop:
            start, end = self._start, self._start + len(self._calls) * _ROW_BYTES
            at = (self._loop(start + first * _ROW_BYTES, end) - start) // _ROW_BYTES
            if at == len(self._calls):
                return None
            return at, ctypes.c_int(int(self._table[at, STATUS_WORD])).value
        for at in range(first, len(self._calls)):
            if (status := self._bound[at]()) and (status := self._try_again(at, status)):
                return at, status
        return None

    def _try_again(self, at: int, status: int) -> int:
        function = self._calls[at].function
        for _ in range(1, _TRIES):
            if not status or status != function.busy_status:
                break
            status = self._bound[at]()
        return status if function.error else 0


def _row(call: Call) -> list[int]:
    function, arguments = call
    head = [function.address, _WORD_MASK if function.error else 0, function.busy_status, 0]
    unused = [0] * (MAX_ARGUMENTS - len(arguments))
    return head + [argument & _WORD_MASK for argument in arguments] + unused


def _through_ctypes(call: Call) -> Callable[[], int]:
    function = ctypes.CFUNCTYPE(ctypes.c_int)(call.function.address)
    return partial(function, *map(ctypes.c_void_p.from_param, call.arguments))


class Clock:
    """Takes its readings in between other calls, so that no Python lies inside what it times."""

    _read = CFunction.of(ctypes.CDLL(None).clock_gettime, None)

    def __init__(self, readings: int) -> None:
        self._times = np.zeros((readings, 2), np.int64)  # seconds and nanoseconds

    def read(self, number: int) -> Call:
        return self._read(time.CLOCK_MONOTONIC, self._times[number].ctypes.data)

    def intervals(self) -> list[float]:
        """Returns the seconds from each even reading to the next."""
        seconds: list[float] = ((self._times[1::2] - self._times[::2]) @ (1, 1e-9)).tolist()
        return seconds
