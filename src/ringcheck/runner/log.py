"""The log of one launch, capped so that a runaway test cannot fill the disk."""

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
        self._tail = bytearray()
        self._dropped = 0
        append_all(self._file, header.encode(errors="surrogateescape"))

    def write(self, chunk: bytes) -> None:
        head, rest = chunk[: self._room], chunk[self._room :]
        self._room -= len(head)
        append_all(self._file, head)
        self._tail += rest
        if (excess := len(self._tail) - TAIL_BYTES) > 0:
            del self._tail[:excess]
            self._dropped += excess

    def close(self) -> None:
        with self._file:
            if self._dropped:
                append_all(
                    self._file, f"\n[ringcheck left out {self._dropped:,} bytes here]\n".encode()
                )
            append_all(self._file, bytes(self._tail))
