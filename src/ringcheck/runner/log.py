"""The log of one launch, capped so that a runaway test cannot fill the disk."""

from collections import deque
from pathlib import Path

from ringcheck.runner.directory import append_all

HEAD_BYTES = 32 << 20
TAIL_BYTES = 1 << 20


class JobLog:
    """Keeps the head and the tail of the output."""

    def __init__(self, path: Path, header: str) -> None:
        self.path = path
        self._file = path.open("xb", buffering=0)
        self._room = HEAD_BYTES
        self._tail: deque[bytes] = deque()
        self._tail_bytes = 0
        self._dropped = 0
        append_all(self._file, header.encode(errors="surrogateescape"))

    def write(self, chunk: bytes) -> None:
        head, rest = chunk[: self._room], chunk[self._room :]
        if head:
            self._room -= len(head)
            append_all(self._file, head)
        if rest:
            self._tail.append(rest)
            self._tail_bytes += len(rest)
            while self._tail_bytes - len(self._tail[0]) >= TAIL_BYTES:
                oldest = len(self._tail.popleft())
                self._tail_bytes -= oldest
                self._dropped += oldest

    def close(self) -> None:
        with self._file:
            if self._dropped:
                append_all(
                    self._file, f"\n[ringcheck left out {self._dropped:,} bytes here]\n".encode()
                )
            append_all(self._file, b"".join(self._tail))
