"""Follows the files that glibc's loader writes under LD_DEBUG, one for each process."""

import ctypes
import errno
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

DEBUG_TOPICS = "bindings,reloc,files"

_BINDING = re.compile(rb" *(\d+):\tbinding file (.*) \[\d+\] to (.*) \[\d+\]: \w+ symbol `(\w+)'")
_RELOCATING, _LOADED = b"relocation processing: ", b"calling init: "
_STARTED, _OPENED = b"transferring control: ", b"opening file="
_STEPS = (_RELOCATING, _LOADED, _STARTED, _OPENED)
_STEP = re.compile(
    rb" *(\d+):\t(%b)(.*?)(?: \(lazy\)| \[\d+\]; direct_opencount=.*)?$" % b"|".join(_STEPS)
)
_BLOCK_BYTES = 1 << 20
_PUNCH_HOLE_KEEP_SIZE = 3
_LIBC = ctypes.CDLL(None)


def rank_in(env: dict[str, str], variables: Sequence[str]) -> int | None:
    """Returns the rank that the first of these variables to be set gives."""
    values = (env.get(name, "") for name in variables)
    return next((int(value) for value in values if value.isdecimal() and len(value) < 9), None)


def environment_of(pid: int) -> dict[str, str]:
    """As the process was started with it."""
    entries = os.fsdecode(Path(f"/proc/{pid}/environ").read_bytes()).split("\0")
    return dict(entry.split("=", 1) for entry in entries if "=" in entry)


class _Log:
    def __init__(self) -> None:
        self.offset = 0
        self.ended = False
        self.relocating: set[bytes] = set()
        self.handles: set[bytes] = set()  # what dlopen has returned


class LoaderLogs:
    def __init__(
        self, folder: Path, prefixes: Sequence[str], file_name: str, rank_variables: Sequence[str]
    ) -> None:
        """`prefixes` begin the library's functions; `file_name` is a pattern for copies of it."""
        self.bindings: dict[int, set[tuple[str, str, str]]] = {}  # by pid: caller, callee, symbol
        self.ranks: dict[int, int | None] = {}
        self.loaded: set[str] = set()
        self.programs: set[str] = set()
        self._folder = folder
        self._rank_variables = ("RANK", *rank_variables)  # torchrun's, which a test may start
        self._marks = [b"symbol `" + prefix.encode() for prefix in prefixes]
        self._marks += [b":\t" + step for step in _STEPS]
        self._file_name = re.compile(file_name.encode())
        self._logs: dict[str, _Log] = defaultdict(_Log)
        self._absolute: dict[bytes, str] = {}

    def read(self, *, also_ended: bool) -> None:
        """A fork writes to its parent's log, so that of an ended process may still grow."""
        self._require_room()
        for name in os.listdir(self._folder):  # noqa: PTH208 (there may be thousands)
            log = self._logs[name]
            if also_ended or not log.ended:
                log.ended = not Path("/proc", name.rpartition(".")[2]).exists()
                self._read(name, log)

    def _require_room(self) -> None:
        """The loader drops what it cannot write, and that may be a call to the wrong library."""
        disk = os.statvfs(self._folder)
        if disk.f_blocks and not (disk.f_bavail if os.geteuid() else disk.f_bfree):
            cure = "its temporary folder is full; free some space, or set TMPDIR"
            raise OSError(errno.ENOSPC, cure)

    def _read(self, name: str, log: _Log) -> None:
        offset = log.offset
        with (self._folder / name).open("r+b", buffering=0) as file:
            while True:
                block = os.pread(file.fileno(), _BLOCK_BYTES, offset)
                whole = block.rfind(b"\n") + 1
                if not whole and len(block) < _BLOCK_BYTES:
                    break
                for line in self._marked_lines(block[:whole]):
                    self._take(line, log)
                offset += whole or len(block)
            if offset != log.offset:
                # Gives the space back. Truncating would lose what is being appended.
                span = ctypes.c_int64(0), ctypes.c_int64(offset)
                _LIBC.fallocate(file.fileno(), _PUNCH_HOLE_KEEP_SIZE, *span)
        log.offset = offset

    def _marked_lines(self, block: bytes) -> list[bytes]:
        starts = set()
        for mark in self._marks:
            at = -1
            while (at := block.find(mark, at + 1)) >= 0:
                # A binding's line end is a write of its own, which another thread may overtake.
                starts.add(max(block.rfind(b":\t", 0, at + 2) - 10, block.rfind(b"\n", 0, at) + 1))
        return [block[start : block.index(b"\n", start)] for start in sorted(starts)]

    def _take(self, line: bytes, log: _Log) -> None:
        if match := _STEP.match(line):
            pid, step, name = int(match[1]), match[2], match[3]
            if step == _RELOCATING:
                log.relocating.add(name)
                log.handles.discard(name)  # after an exec
                return
            log.relocating.clear()
            if step == _OPENED:
                log.handles.add(name)
            else:
                (self.programs if step == _STARTED else self.loaded).add(self._path(name, pid))
        elif match := _BINDING.match(line):
            pid, caller, callee = int(match[1]), match[2], match[3]
            # A copy refers to its own functions as it is relocated and as its constructors run.
            # Once there is a handle on it, the same line stands for dlsym.
            if caller == callee and caller not in log.handles:
                return
            if caller in log.relocating and self._file_name.fullmatch(caller.rpartition(b"/")[2]):
                return
            if pid not in self.ranks:
                self.ranks[pid] = None
                with suppress(OSError):
                    self.ranks[pid] = rank_in(environment_of(pid), self._rank_variables)
            binding = self._path(caller, pid), self._path(callee, pid), match[4].decode()
            self.bindings.setdefault(pid, set()).add(binding)

    def _path(self, name: bytes, pid: int) -> str:
        """The loader spells a file as it was asked for it, and a program as its argv[0]."""
        if name in self._absolute:
            return self._absolute[name]
        text = os.fsdecode(name)
        if text.startswith("/"):
            return self._absolute.setdefault(name, os.path.realpath(text))
        found = [f"/proc/{pid}/cwd/{text}", text] if "/" in text else [shutil.which(text) or ""]
        return next((os.path.realpath(path) for path in found if Path(path).is_file()), text)
