"""Looks at processes that the loader does not tell of: static ones, and those without LD_DEBUG."""

import os
import re
from contextlib import suppress
from pathlib import Path


def mapped_files(pid: int, file_name: str) -> set[str]:
    """The files with a name of that pattern that the process has mapped as code."""
    maps = os.fsdecode(Path(f"/proc/{pid}/maps").read_bytes())
    return set(re.findall(rf"^\S+ ..x. [^/\n]*(/.*/(?:{file_name}))$", maps, re.MULTILINE))


def open_files(pid: int) -> list[Path]:
    """Returns them by rising descriptor, which is the order in which they were opened."""
    files = []
    for descriptor in sorted(Path(f"/proc/{pid}/fd").iterdir(), key=lambda path: int(path.name)):
        with suppress(OSError):  # it was closed meanwhile
            files.append(descriptor.readlink())
    return files


class Family:
    """This process's descendants. Each process of the host is asked for its parent only once."""

    def __init__(self) -> None:
        self._parents: dict[int, int] = {}

    def members(self) -> list[int]:
        alive = map(int, filter(str.isdecimal, os.listdir("/proc")))  # noqa: PTH208
        self._parents = {pid: self._parents.get(pid) or _parent(pid) for pid in alive}
        children: dict[int, list[int]] = {}
        for pid, parent in self._parents.items():
            children.setdefault(parent, []).append(pid)
        family = [os.getpid()]
        for pid in family:  # it grows
            family += children.pop(pid, ())
        return family[1:]


def _parent(pid: int) -> int:
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    return 0
