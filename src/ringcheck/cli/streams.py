"""Standard output and error that never raise, so that trouble with them costs no result."""

import os
import sys
from collections.abc import Callable, Iterable
from typing import Any


class Stream:
    """Notes the first failure of a stream, and discards all that is written after it."""

    def __init__(self, stream: Any, failures: list[OSError] | None = None) -> None:
        self._stream = stream
        self.failures = [] if failures is None else failures

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @property
    def buffer(self) -> "Stream":
        return Stream(self._stream.buffer, self.failures)

    def write(self, data: Any) -> int:
        self._attempt(self._stream.write, data)
        return len(data)

    def writelines(self, lines: Iterable[Any]) -> None:
        for line in lines:
            self.write(line)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Callable[..., object], *data: object) -> None:
        try:
            action(*data)
        except OSError as error:
            self.failures.append(error)
            _discard(self._stream.fileno())


def open_missing_streams() -> None:
    """After a shell's `>&-`, the next file to be opened would take the stream's place."""
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        if getattr(sys, name) is None:
            _discard(descriptor)
            setattr(sys, name, os.fdopen(descriptor, "w", errors="replace", closefd=False))


def _discard(descriptor: int) -> None:
    if (null := os.open(os.devnull, os.O_WRONLY)) != descriptor:
        os.dup2(null, descriptor)
        os.close(null)
