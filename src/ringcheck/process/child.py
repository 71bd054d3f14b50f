"""A running command, kept by a warden."""

import asyncio
import atexit
import functools
import json
import os
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ringcheck.model.errors import UsageError
from ringcheck.model.launch.command import Command
from ringcheck.model.launch.environment import changed_env

OutputHandler = Callable[[bytes], None]

GRACE_SECONDS = 3.0  # from SIGTERM to SIGKILL
_CHUNK_BYTES = 1 << 16
_MAX_BUFFERED_BYTES = 1 << 20  # the largest pipe that Linux grants by default
_free_wardens: list[socket.socket] = []  # their control sockets


class StartError(UsageError):
    """The command could not be executed at all."""


class Child:
    """Made by `Child.start`. When it has ended, so has every process that it started."""

    def __init__(self, control: socket.socket, pipes: dict[int, OutputHandler]) -> None:
        self._loop = asyncio.get_running_loop()
        self._control = control
        self._pipes = pipes
        self._unread = b""
        self._started: asyncio.Future[dict[str, Any]] = self._loop.create_future()
        self._ended: asyncio.Future[None] = self._loop.create_future()
        self._handler_error: Exception | None = None
        self._was_stopped = False
        self.pid = 0
        self.status: int | None = None  # negative for a signal; None while running, or if unknown
        self._loop.add_reader(control, self._read_control)
        for pipe in pipes:
            os.set_blocking(pipe, False)
            self._loop.add_reader(pipe, self._read_pipe, pipe)

    @classmethod
    async def start(
        cls, command: Command, on_output: OutputHandler, on_stderr: OutputHandler | None = None
    ) -> "Child":
        """Starts the command. Without `on_stderr`, both streams reach `on_output` in order."""
        pipes = [(*os.pipe(), handler) for handler in (on_output, on_stderr) if handler]
        control = _hand_over(_request(command), [pipes[0][1], pipes[-1][1]])
        for _, write_end, _ in pipes:
            os.close(write_end)
        child = cls(control, {read_end: handler for read_end, _, handler in pipes})
        try:
            news = await asyncio.shield(child._started)
        except asyncio.CancelledError:
            await child.stop()
            raise
        if "pid" not in news:
            await child.wait()
            raise StartError(f"cannot run {command.argv[0]}: {news['error']}")
        child.pid = news["pid"]
        return child

    async def wait(self) -> int | None:
        """The exit status, once all output has been handled. Raises what a handler raised."""
        if not self._ended.done():
            await asyncio.shield(self._ended)
        if self._handler_error is not None:
            error, self._handler_error = self._handler_error, None
            raise error
        return self.status

    def ask_to_stop(self) -> None:
        """Has the command sent SIGTERM, and all that is left SIGKILL after a grace period."""
        if not self._ended.done():
            self._was_stopped = True
            self._control.shutdown(socket.SHUT_WR)

    async def stop(self) -> int | None:
        self.ask_to_stop()
        return await self.wait()

    def _read_pipe(self, pipe: int) -> bool:
        try:
            chunk = os.read(pipe, _CHUNK_BYTES)
        except BlockingIOError:
            return False
        if not chunk:
            self._loop.remove_reader(pipe)
        elif self._handler_error is None:
            try:
                self._pipes[pipe](chunk)
            except Exception as error:
                self._handler_error = error
                self.ask_to_stop()
        return bool(chunk)

    def _read_control(self) -> None:
        try:
            data = self._control.recv(4096)
        except ConnectionError:
            data = b""
        *lines, self._unread = (self._unread + data).split(b"\n")
        for news in map(json.loads, lines):
            if "status" in news:
                self.status = news["status"]
                self._finish(warden_is_free=news["free"] and not self._was_stopped)
            else:
                self._started.set_result(news)
        if not data:
            self._finish(warden_is_free=False)

    def _finish(self, *, warden_is_free: bool) -> None:
        for pipe in self._pipes:
            # Only what is buffered: some process outside the family may hold the pipe for ever.
            for _ in range(_MAX_BUFFERED_BYTES // _CHUNK_BYTES):
                if not self._read_pipe(pipe):
                    break
            self._loop.remove_reader(pipe)
            os.close(pipe)
        self._loop.remove_reader(self._control)
        if warden_is_free:
            _free_wardens.append(self._control)
        else:
            self._control.close()
        if not self._started.done():
            self._started.set_result({"error": "its warden process died"})
        self._ended.set_result(None)


def _request(command: Command) -> bytes:
    env = changed_env(command.env)
    cwd = str((command.cwd or Path()).absolute())
    request = {"argv": command.argv, "env": env, "cwd": cwd, "grace": GRACE_SECONDS}
    return json.dumps(request).encode() + b"\n"


def _hand_over(request: bytes, streams: list[int]) -> socket.socket:
    """Gives a command to a free warden, or else to a new one. Returns its control socket."""
    with suppress(IndexError):
        while True:
            control = _free_wardens.pop()
            with suppress(ConnectionError):  # it has been killed
                return _send(control, request, streams)
            control.close()
    control, wardens_end = socket.socketpair()
    with wardens_end:
        socket.send_fds(_wardens(), [b"!"], [wardens_end.fileno()])
    return _send(control, request, streams)


def _send(control: socket.socket, request: bytes, streams: list[int]) -> socket.socket:
    message = b"!" + request
    if rest := message[socket.send_fds(control, [message], streams) :]:
        control.sendall(rest)
    return control


def _dismiss_wardens() -> None:
    while _free_wardens:
        _free_wardens.pop().close()


def warm_up() -> None:
    """Has the first command start sooner, where other work comes before it."""
    _wardens()


@functools.cache
def _wardens() -> socket.socket:
    """The line to the process that forks wardens. That process ends when the line closes."""
    ours, theirs = socket.socketpair()
    with theirs:
        server = subprocess.Popen(
            [sys.executable, str(Path(__file__).with_name("warden.py"))],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # out of reach of a kill aimed at our process group
        )
    atexit.register(server.wait)
    atexit.register(ours.close)
    atexit.register(_dismiss_wardens)
    return ours
