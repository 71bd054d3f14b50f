"""Knows which test a gtest program is in, also when a test has redirected its output.

`--gtest_stream_result_to` cannot tell a skip from a failure, and anyone on this host could connect.
So it only moves time limits and blame, and is never evidence of a pass.
"""

import asyncio
import functools
import os
import re
import socket
from contextlib import suppress
from pathlib import Path

from ringcheck.process.clock import awake_time

_ADDRESS = "127.0.0.1"
_POLL_SECONDS = 0.1  # cheaper than waking for every event
_EVENT = re.compile(rb"event=Test(Start|CaseStart|End)&(?:name=)?([^\n]*)\n")
_MAX_LINE_BYTES = 1 << 16


def can_stream(program: Path) -> bool:
    """gtest aborts if it cannot connect, as it might on the host that a wrapper script uses."""
    with suppress(OSError), program.open("rb") as file:
        return file.read(4) == b"\x7fELF" and _has_loopback()
    return False


@functools.cache
def _has_loopback() -> bool:
    with suppress(OSError), socket.create_server((_ADDRESS, 0)) as server:
        socket.create_connection(server.getsockname(), timeout=1).close()
        return True
    return False


class Stream:
    """Listens for the events of one process, which it asks for through a flag file."""

    def __init__(self, flag_file: Path) -> None:
        """The file has the flag only until `close`, so that the logged command can be repeated."""
        self.last_test: str | None = None
        self.in_test = False
        self.preparing: str | None = None  # the suite whose set-up runs
        self.since = 0.0  # when the last test began or ended
        self._server = socket.create_server((_ADDRESS, 0))
        self._server.setblocking(False)
        self._connections: list[socket.socket] = []  # the program's, then those of its children
        self._rest, self._suite = b"", ""
        self._flag_file, self._size = flag_file, flag_file.stat().st_size
        with flag_file.open("a") as file:
            print(f"--gtest_stream_result_to={_ADDRESS}:{self._server.getsockname()[1]}", file=file)
        self._poll_later()

    def poll(self) -> None:
        with suppress(OSError):  # until none waits
            while True:
                self._connections.append(self._server.accept()[0])
        for number, connection in enumerate(self._connections[:]):
            with suppress(OSError):
                while data := connection.recv(1 << 20, socket.MSG_DONTWAIT):
                    if number == 0:
                        self._take(data)
                if number:
                    self._connections.remove(connection)
                    connection.close()

    def close(self) -> None:
        self._timer.cancel()
        for each in (self._server, *self._connections):
            each.close()
        with suppress(OSError):  # a test may have removed it
            os.truncate(self._flag_file, self._size)

    def _poll_later(self) -> None:
        self.poll()
        self._timer = asyncio.get_running_loop().call_later(_POLL_SECONDS, self._poll_later)

    def _take(self, data: bytes) -> None:
        lines, newline, rest = (self._rest + data).rpartition(b"\n")
        self._rest = rest[:_MAX_LINE_BYTES]
        now = awake_time()
        for kind, name in _EVENT.findall(lines + newline):
            self.since, self.in_test = now, kind == b"Start"
            self.preparing = None
            if kind == b"CaseStart":
                self.preparing = self._suite = name.decode(errors="replace")
            elif self.in_test:
                self.last_test = f"{self._suite}.{name.decode(errors='replace')}"
