"""Looks at processes that the loader does not tell of: static ones, and those without LD_DEBUG."""

import os
import re
from contextlib import suppress
from pathlib import Path


def mapped_files(pid: int, file_name: str) -> list[str]:
    """The files with a name of that pattern that the process has mapped as code."""
    maps = os.fsdecode(Path(f"/proc/{pid}/maps").read_bytes())
    return re.findall(rf"^\S+ ..x. [^/\n]*(/.*/(?:{file_name}))$", maps, re.MULTILINE)


def descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError, IndexError):
            parent = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()[1]
            children.setdefault(int(parent), []).append(int(name))
    family = [os.getpid()]
    for pid in family:  # it grows
        family += children.pop(pid, ())
    return family[1:]
