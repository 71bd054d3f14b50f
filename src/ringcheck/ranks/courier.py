"""`python courier.py COMMAND...`: stands in for ringcheck beside a process on another host.

It says what the host lacks, fetches native stacks, and carries files both ways if the host does
not share the run directory. The command's streams, signals and exit status pass through. It needs
only the standard library; `runner/couriers.py` is the other end.
"""

import base64
import ctypes
import errno
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from ringcheck.ranks.link import Link
else:  # run as a script, without ringcheck on the path
    from link import Link

_LINE = "RINGCHECK_COURIER"
_EXAMINER = Path(__file__).parents[1] / "host" / "processes"
_PASSED_ON = ("TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "CONT")
_CHUNK_BYTES = 1 << 20
_MIN_FREE_BYTES = 1 << 20
_KILL_AFTER_SECONDS = 2.5  # a witness takes 2 to end its command and report
_PR_SET_PDEATHSIG = 1


class _Copies:
    """Private copies of some of ringcheck's files, each at its own path below a root."""

    def __init__(self, paths: list[str]) -> None:
        self._paths = re.compile("|".join(map(re.escape, paths)) or "(?!)")
        self._root = tempfile.mkdtemp(prefix="ringcheck-")
        # It removes them as its input closes, even if the launcher kills this process.
        self._sweeper = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r _; exec rm -rf "$0"', self._root],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath},
            start_new_session=True,
        )
        self._sent: dict[Path, tuple[int, int, int]] = {}
        self._sending = threading.Lock()

    def unpack(self, entries: list[dict[str, str]]) -> None:
        for entry in entries:
            path = Path(self._copy_of(entry["path"]))
            path.parent.mkdir(parents=True, exist_ok=True)
            if "link" in entry:
                path.symlink_to(entry["link"])
            elif "data" in entry:
                path.write_bytes(base64.b64decode(entry["data"]))
                self._sent[path] = _version(path)
            else:
                path.mkdir(exist_ok=True)

    def redirect(self, text: str) -> str:
        return self._paths.sub(lambda path: self._copy_of(path[0]), text)

    def send_changes(self, link: Link) -> None:
        with self._sending:
            for path in self._files():
                with suppress(FileNotFoundError):  # it was a temporary one
                    if self._sent.get(path) != (version := _version(path)):
                        self._send(link, path, size=version[1])
                        self._sent[path] = version

    def remove(self) -> None:
        self._sweeper.communicate()

    def _copy_of(self, path: str) -> str:
        return self._root + os.path.normpath(path)  # or `..` could lead out of the root

    def _files(self) -> Iterator[Path]:
        for folder, _, names in os.walk(self._root):
            paths = (Path(folder, name) for name in names)
            yield from (path for path in paths if not path.is_symlink() and path.is_file())

    def _send(self, link: Link, path: Path, size: int) -> None:
        name = os.fsencode(path)[len(os.fsencode(self._root)) :]
        with path.open("rb") as file:
            # To the next whole chunk at most, since the file may grow as fast as it is read.
            for start in range(0, size or 1, _CHUNK_BYTES):
                piece = {"path": _text(name), "data": _text(file.read(_CHUNK_BYTES))}
                _tell(
                    link, piece=piece | {"first": start == 0, "last": start + _CHUNK_BYTES >= size}
                )


class _Courier:
    def __init__(self, link: Link, orders: dict[str, Any]) -> None:
        self._link, self._orders = link, orders
        self._copies: _Copies | None = None
        self._dismissed = threading.Event()

    def lacks(self) -> list[str]:
        with suppress(OSError):
            if Path.cwd() == Path("/"):  # where the launcher was told to start
                os.chdir(self._orders["cwd"])
        needs = self._orders["needs"]
        return [x for x in needs if not (os.access(x, os.F_OK) if "/" in x else shutil.which(x))]

    def fetch_files(self) -> None:
        """Unless this host can see and write the run directory itself."""
        if not os.access(self._orders["marker"], os.W_OK):
            _require_room(tempfile.gettempdir())
            self._copies = _Copies(self._orders["carried"])
            _tell(self._link, wants_files=True)
            while entries := _receive(self._link)["entries"]:
                self._copies.unpack(entries)

    def start(self, argv: list[str]) -> None:
        env = {k: v for k, v in _inherited().items() if not k.startswith(_LINE)}
        env = self._orders["defaults"] | env
        if copies := self._copies:
            argv = list(map(copies.redirect, argv))
            env = {name: copies.redirect(value) for name, value in env.items()}
        prctl = ctypes.CDLL(None).prctl
        self._child = child = subprocess.Popen(
            argv,
            env=env,
            close_fds=False,  # a launcher's own line to the rank is among them
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL)),
        )
        for name in _PASSED_ON:
            signal.signal(signal.Signals[f"SIG{name}"], lambda number, _: child.send_signal(number))

    def attend(self) -> int:
        """Returns the command's exit status, once ringcheck has all that the command wrote."""
        threading.Thread(target=self._obey, daemon=True).start()
        status = self._child.wait()
        if self._copies:
            self._copies.send_changes(self._link)
        _tell(self._link, status=status)
        self._dismissed.wait()
        if self._copies:
            self._copies.remove()
        return status

    def _obey(self) -> None:
        while (line := self._link.receive()) and not (order := json.loads(line)).get("leave"):
            threading.Thread(target=self._answer, args=(order,), daemon=True).start()
        self._dismissed.set()
        self._child.terminate()  # if ringcheck has gone, nothing else may end it
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(_KILL_AFTER_SECONDS)
        self._child.kill()

    def _answer(self, order: dict[str, Any]) -> None:
        answer = ""
        with suppress(OSError):
            if question := order.get("examine"):
                command = [sys.executable, str(_EXAMINER), *question, str(self._child.pid)]
                env = {k: v for k, v in os.environ.items() if k != "LD_PRELOAD"}
                answer = subprocess.run(command, env=env, capture_output=True, text=True).stdout
            elif self._copies:
                self._copies.send_changes(self._link)
        _tell(self._link, question=order["question"], answer=answer)


def _require_room(folder: str) -> None:
    """Or the command would fail as it writes, and look like a test that crashes."""
    usage = shutil.disk_usage(folder)
    if usage.total and usage.free < _MIN_FREE_BYTES:  # a file system without a limit has no total
        raise OSError(errno.ENOSPC, "it is full; free some space, or set TMPDIR", folder)


def _inherited() -> dict[str, str]:
    """Returns the environment as this process got it. Python may add LC_CTYPE to its own."""
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    return dict(entry.split("=", 1) for entry in entries if "=" in entry)


def _version(path: Path) -> tuple[int, int, int]:
    stat = path.stat()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _tell(link: Link, **news: object) -> None:
    with suppress(OSError):  # ringcheck may be gone
        link.send(json.dumps(news).encode())


def _receive(link: Link) -> dict[str, Any]:
    message: dict[str, Any] = json.loads(link.receive() or sys.exit(1))
    return message


def _end_as(status: int) -> NoReturn:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the command's core is the useful one
        with suppress(OSError):  # SIGKILL has no handler
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)  # with a sanitizer preloaded, Python's own leaks would change the status


def main(argv: list[str]) -> NoReturn:
    try:
        link = Link(_LINE)
        link.call_in()
    except OSError as error:
        sys.exit(f"ringcheck: {error}")
    except KeyError as error:
        sys.exit(f"ringcheck: the launcher did not set {error} for a rank")
    courier, problem = _Courier(link, _receive(link)), None
    if lacks := courier.lacks():
        problem = f"lacks {', '.join(lacks)}"
    else:
        try:
            courier.fetch_files()
            courier.start(argv)
        except OSError as error:
            problem = f"cannot use {error.filename or 'its temporary folder'}: {error.strerror}"
    if problem:
        _tell(link, problem=os.fsencode(problem).decode(errors="replace"))
        link.receive()  # to end now would hide what other hosts lack
        sys.exit(1)
    _tell(link, has_started=True)
    _end_as(courier.attend())


if __name__ == "__main__":
    main(sys.argv[1:])
