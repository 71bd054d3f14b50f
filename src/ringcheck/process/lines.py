"""Turns chunks of output into lines."""

from collections.abc import Callable

MAX_LINE_BYTES = 1 << 20


class LineSplitter:
    """An output handler that passes on whole lines, without their ends.

    A line over `MAX_LINE_BYTES` arrives in pieces, so memory stays bounded.
    """

    def __init__(self, on_line: Callable[[bytes], None]) -> None:
        self._on_line = on_line
        self._partial = b""

    def __call__(self, chunk: bytes) -> None:
        *lines, self._partial = (self._partial + chunk).split(b"\n")
        for line in lines:
            self._on_line(line)
        if len(self._partial) > MAX_LINE_BYTES:
            self.flush()

    def flush(self) -> None:
        """Passes on a last line that has no end."""
        if self._partial:
            line, self._partial = self._partial, b""
            self._on_line(line)
