"""Starts commands for ringcheck and sees to it that nothing of them outlives it.

Process groups cannot do that: MPI ranks and daemons leave theirs, and a killed ringcheck signals
nobody. So each command gets a warden: a fork of this small program that adopts the command's
orphans, and ends the whole family once the command exits or its control socket closes.

Run as a script, with a socket as standard input. Each message on it brings the control socket of
a new warden. There a command comes as one byte with its stdout and stderr, and a JSON line. Two
lines go out: `{"pid"}` or `{"error"}`, then `{"status", "free"}`. A warden that is free takes
another command, since forking Python costs more than running a short test.
"""

import contextlib
import ctypes
import json
import os
import resource
import select
import signal
import socket
import sys
import time
from typing import Any

_PR_SET_CHILD_SUBREAPER = 36
_KILL_PATIENCE = 10.0  # a process stuck in a GPU driver ignores even SIGKILL
_LIBC = ctypes.CDLL(None)


class _Warden:
    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._pid = 0
        self._status: int | None = None
        self._child_changed, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, _do_nothing)
        if sys.platform == "linux":
            _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def serve(self) -> None:
        while streams := _receive_descriptors(self._control, 2):
            self._status = None
            self._keep(*streams)
            is_free = not self._reap()  # a process that will not die would be the next command's
            self._tell(status=self._status, free=is_free)
            if not is_free:
                return

    def _keep(self, stdout: int, stderr: int) -> None:
        with self._control.makefile("rb") as lines:
            request = json.loads(lines.readline())
        try:
            self._pid = _spawn(request, stdout, stderr)
        except (OSError, ValueError) as error:
            self._tell(error=getattr(error, "strerror", None) or str(error))
            return
        finally:
            os.close(stdout)
            os.close(stderr)
            os.chdir("/")
        try:
            self._tell(pid=self._pid)
            while self._reap() and self._status is None:
                if self._control.fileno() in self._sleep(None, self._control.fileno()):
                    break
        finally:
            self._end_family(request["grace"])

    def _end_family(self, grace: float) -> None:
        if self._status is None:
            # The command alone first: a launcher knows how to end its remote ranks.
            os.kill(self._pid, signal.SIGTERM)
            give_up = time.monotonic() + grace
            while self._reap() and self._status is None and time.monotonic() < give_up:
                self._sleep(0.05)
        give_up = time.monotonic() + _KILL_PATIENCE
        while self._reap() and time.monotonic() < give_up:
            _kill_descendants()
            self._sleep(0.05)

    def _reap(self) -> bool:
        """Collects the dead, and says whether any child lives."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            if pid == self._pid:
                self._status = os.waitstatus_to_exitcode(status)

    def _sleep(self, seconds: float | None, *also: int) -> list[int]:
        ready = select.select([self._child_changed, *also], [], [], seconds)[0]
        if self._child_changed in ready:
            os.read(self._child_changed, 4096)
        return ready

    def _tell(self, **news: object) -> None:
        with contextlib.suppress(OSError):  # ringcheck may be gone
            self._control.sendall(json.dumps(news).encode() + b"\n")


def _receive_descriptors(line: socket.socket, count: int) -> list[int]:
    """Returns none once the line has closed."""
    descriptors = socket.recv_fds(line, 1, count)[1]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return descriptors


def _spawn(request: dict[str, Any], stdout: int, stderr: int) -> int:
    os.chdir(request["cwd"])
    os.environ["PATH"] = request["env"].get("PATH", os.defpath)  # what posix_spawnp searches
    return os.posix_spawnp(
        request["argv"][0],
        request["argv"],
        request["env"],
        file_actions=[
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_DUP2, stdout, 1),
            (os.POSIX_SPAWN_DUP2, stderr, 2),
        ],
        setpgroup=0,  # a command that signals its own group must not hit the wardens
        setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these
    )


def _kill_descendants() -> None:
    import psutil  # late: most commands leave nothing behind

    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            process.kill()


def _do_nothing(*_: object) -> None:
    """Unlike SIG_IGN, a handler is not passed on to the command."""


def main() -> None:
    # A batch system may signal every process of a job; wardens end when their work does.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _do_nothing)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # RDMA pins its buffers, and a scheduler's soft limit is often far too low for that.
    _, most = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (most, most))
    requests = socket.socket(fileno=0)
    while controls := _receive_descriptors(requests, 1):
        if os.fork() == 0:
            try:
                requests.detach()
                _Warden(socket.socket(fileno=controls[0])).serve()
            finally:
                os._exit(0)
        os.close(controls[0])


if __name__ == "__main__":
    main()
