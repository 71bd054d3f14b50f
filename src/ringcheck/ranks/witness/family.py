"""Finds copies of the library in processes that dropped the loader's variables."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def mapped_copies(file_name: str) -> Iterator[tuple[str, int]]:
    """Each file of such a name that a descendant has mapped as code, with that process."""
    line = re.compile(rf"^\S+ ..x. [^/\n]*(/.*/(?:{file_name}))$", re.MULTILINE)
    for pid in _descendants():
        with suppress(OSError):
            maps = os.fsdecode(Path(f"/proc/{pid}/maps").read_bytes())
            yield from ((match[1], pid) for match in line.finditer(maps))


def _descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError, IndexError):
            parent = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()[1]
            children.setdefault(int(parent), []).append(int(name))
    family = [os.getpid()]
    for pid in family:  # it grows
        family += children.pop(pid, ())
    return family[1:]
