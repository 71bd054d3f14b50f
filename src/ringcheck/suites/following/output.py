"""Handles output of any size in bounded memory."""

import re
from collections.abc import Callable
from dataclasses import dataclass

HEAD_BYTES = 8 << 10
TAIL_BYTES = 24 << 10
_MAX_MARK_BYTES = 64 << 10


class Excerpt:
    """Keeps the head and the tail of what is added."""

    def __init__(self) -> None:
        self.render: Callable[[str], str] = str  # turns a framework's output into text for people
        self.clear()

    def clear(self) -> None:
        self._kept, self._dropped = bytearray(), 0

    def add(self, data: bytes) -> None:
        self._kept += data
        if (excess := len(self._kept) - HEAD_BYTES - TAIL_BYTES) > 0:
            del self._kept[HEAD_BYTES : HEAD_BYTES + excess]
            self._dropped += excess

    def text(self) -> str:
        return self.render(self.raw())

    def raw(self) -> str:
        gap = f"\n[ringcheck left out {self._dropped:,} bytes here]\n" if self._dropped else ""
        data = self._kept[:HEAD_BYTES] + gap.encode() + self._kept[HEAD_BYTES:]
        return data.decode(errors="backslashreplace")


@dataclass
class MarkScanner:
    """Splits output into a framework's marks and the text between them.

    A mark lies within one line but need not begin it: tests leave their last line open.
    """

    marks: re.Pattern[bytes]
    on_mark: Callable[[re.Match[bytes]], None]
    on_text: Callable[[bytes], None]
    _open_line: bytes = b""

    def feed(self, chunk: bytes) -> None:
        data, done = self._open_line + chunk, 0
        for mark in self.marks.finditer(data):
            if mark.start() > done:
                self.on_text(data[done : mark.start()])
            self.on_mark(mark)
            done = mark.end()
        held = max(done, data.rfind(b"\n") + 1, len(data) - _MAX_MARK_BYTES)
        if held > done:
            self.on_text(data[done:held])
        self._open_line = data[held:]

    def flush(self) -> None:
        self.on_text(self._open_line)
        self._open_line = b""
