"""The log of one launch, capped so that a runaway test cannot fill the disk."""

from collections import deque
from pathlib import Path

HEAD_BYTES = 32 << 20
TAIL_BYTES = 1 << 20


class JobLog:
    """Keeps the head and the tail of the output."""

    def __init__(self, path: Path, header: str) -> None:
        self.path = path
        self._file = path.open("xb")
        self._room = HEAD_BYTES
        self._tail: deque[bytes] = deque()
        self._tail_bytes = 0
        self._dropped = 0
        self._append(header.encode(errors="surrogateescape"))

    def write(self, chunk: bytes) -> None:
        head, rest = chunk[: self._room], chunk[self._room :]
        if head:
            self._room -= len(head)
            self._append(head)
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
                self._append(f"\n[ringcheck left out {self._dropped:,} bytes here]\n".encode())
            self._append(b"".join(self._tail))

    def _append(self, data: bytes) -> None:
        try:
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path)) from None
