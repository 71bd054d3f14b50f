"""`python escort.py COMMAND...`: runs one rank of a test suite, on that rank's host.

It relays the rank's output and exit status, and holds the rank between tests. It outlives the
rank, so that a launcher does not end the other ranks before they can be examined. It needs only
the standard library; `suites/multirank/escorts.py` is the other end.
"""

import binascii
import ctypes
import fcntl
import json
import os
import re
import resource
import select
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ringcheck.ranks.link import Link
else:  # run as a script, without ringcheck on the path
    from link import Link

_CHUNK_BYTES = 1 << 16
_MAX_BUFFERED_CHUNKS = 16
_KILL_AFTER_SECONDS = 2.5  # a witness takes 2 to end its command and report
_MIN_SURVEY_SECONDS = 0.005
_TELLING_LIBRARY = re.compile(
    rb"/(lib(?:mpi|pmi|open-rte|torch)[^/\s]*?)(?:(?<=\d)\.[.\d]+)?$", re.M
)


class _Valve:
    """Holds a program that has no plugin, by means of its own output.

    The pipe has room for one write. While that write is only looked at, the next one blocks.
    """

    def __init__(self, pattern: str) -> None:
        self._pattern = re.compile(pattern.encode())
        self._tee = ctypes.CDLL(None).tee
        self._line = b""  # so far; MPICH has each piece of a line written at once
        self._copy, self._copy_in = os.pipe()
        self.pipe = os.pipe2(os.O_DIRECT | os.O_CLOEXEC)
        fcntl.fcntl(self.pipe[1], fcntl.F_SETPIPE_SZ, 1)

    def is_at_stop(self) -> "bytes | None":
        """The waiting write, if the program is to be held after it."""
        size = self._tee(self.pipe[0], self._copy_in, ctypes.c_size_t(_CHUNK_BYTES), 0)
        written = os.read(self._copy, size) if size > 0 else b""
        text = self._line + written
        self._line = text.rpartition(b"\n")[2][-_CHUNK_BYTES:]
        return written if b"\n" in written and self._pattern.search(text) else None


class _Escort:
    def __init__(self, link: Link, argv: "list[str]") -> None:
        self._link = link
        self._valve = None
        if pattern := os.environ.get("RINGCHECK_HOLD_AFTER"):
            with suppress(OSError, AttributeError):  # some sandboxes have no such pipes
                self._valve = _Valve(pattern)
        self._output, output_in = self._valve.pipe if self._valve else os.pipe()
        self._gate, ranks_gate = socket.socketpair()  # leave to go on in, Python stacks out
        self._ended, self._ended_in = os.pipe()
        self._may_go = threading.Semaphore(0)
        self._status: int | None = None
        self._stopping = False
        self._began = time.monotonic()
        self._next_survey = self._began if os.environ.get("RINGCHECK_SURVEY") else None
        self._libraries: list[str] = []
        ranks_gate.set_inheritable(True)
        folder = os.environ["RINGCHECK_RANK_FOLDER"]
        env = {k: v for k, v in os.environ.items() if not k.startswith("RINGCHECK_HUB_")}
        env["RINGCHECK_GATE"] = str(ranks_gate.fileno())
        env["RINGCHECK_RANK"], env["RINGCHECK_SIZE"] = str(link.index), str(link.size)
        self._pid = os.posix_spawnp(
            argv[0],
            [word.replace(f"{folder}0", f"{folder}{link.index}") for word in argv],
            env,
            file_actions=[(os.POSIX_SPAWN_DUP2, output_in, stream) for stream in (1, 2)],
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these
        )
        self._kept_open = ranks_gate  # with `output_in`: neither line ever reads as ended

    def run(self) -> int:
        """Until the rank has ended and ringcheck has said that the launch is over."""
        orders = threading.Thread(target=self._obey, daemon=True)
        orders.start()
        threading.Thread(target=self._await_end, daemon=True).start()
        sources = [self._ended, self._output, self._gate.fileno()]
        while self._ended not in (ready := select.select(sources, [], [], self._survey())[0]):
            if self._output in ready:
                self._relay()
            if self._gate.fileno() in ready:
                _tell(self._link, stack=self._gate.recv(_CHUNK_BYTES).decode(errors="replace"))
        for _ in range(_MAX_BUFFERED_CHUNKS):  # a process that the rank left may write for ever
            if select.select([self._output], [], [], 0)[0]:
                self._relay()
        _tell(self._link, status=self._status)
        orders.join()
        return int(self._status != 0 and not self._stopping)

    def _survey(self) -> "float | None":
        """Tells which libraries a plain program has loaded. Returns when to look again."""
        if self._next_survey is None:
            return None
        now = time.monotonic()
        if now >= self._next_survey:
            if (libraries := _libraries(self._pid)) and libraries != self._libraries:
                self._libraries = libraries
                _tell(self._link, libraries=libraries)
            self._next_survey = now + max(_MIN_SURVEY_SECONDS, (now - self._began) / 4)
        return self._next_survey - now

    def _relay(self) -> None:
        may_hold = self._status is None and not self._stopping
        if self._valve and may_hold and (written := self._valve.is_at_stop()):
            _tell(self._link, output=_encode(written), held=True, libraries=_libraries(self._pid))
            self._may_go.acquire()
            os.read(self._output, len(written))
        else:
            _tell(self._link, output=_encode(os.read(self._output, _CHUNK_BYTES)))

    def _await_end(self) -> None:
        self._status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        self._may_go.release()
        os.write(self._ended_in, b"!")

    def _obey(self) -> None:
        while (order := (self._link.receive() or b"leave").split())[0] != b"leave":
            if order[0] == b"dump":
                with suppress(OSError):
                    os.kill(int(order[1]), signal.SIGUSR2)
            elif self._valve:
                self._may_go.release()
            else:
                self._gate.send(b"!")
        self._stopping = self._status is None
        for number in (signal.SIGTERM, signal.SIGCONT, signal.SIGKILL):
            if self._status is None:
                with suppress(OSError):
                    os.kill(self._pid, number)
            if number == signal.SIGCONT:
                self._may_go.release()
                select.select([self._ended], [], [], _KILL_AFTER_SECONDS)


def _libraries(pid: int) -> "list[str]":
    """Returns the libraries of a process and its descendants that show which MPI they use."""
    names: list[str] = []
    with suppress(OSError):
        names += map(os.fsdecode, _TELLING_LIBRARY.findall(Path(f"/proc/{pid}/maps").read_bytes()))
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_bytes().split():
            names += _libraries(int(child))
    return sorted(set(names))


def _encode(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


def _tell(link: Link, **news: object) -> None:
    with suppress(OSError):  # ringcheck may be gone
        link.send(json.dumps(news).encode())


def main(argv: "list[str]") -> "int | str":
    try:
        link = Link()
        link.call_in()
    except OSError as error:
        print(f"ringcheck: {error}", file=sys.stderr)
        return os.EX_NOHOST
    except KeyError as error:
        return f"ringcheck: the launcher did not set {error} for a rank"
    if link.receive() != b"start\n":
        return 0
    _, most = resource.getrlimit(resource.RLIMIT_MEMLOCK)  # as the warden does, for RDMA
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (most, most))
    try:
        escort = _Escort(link, argv)
    except OSError as error:
        _tell(link, error=f"cannot run {argv[0]} on {socket.gethostname()}: {error.strerror}")
        link.receive()
        return 1
    return escort.run()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
