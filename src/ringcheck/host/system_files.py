"""Reads the files of the kernel and the system, which differ from machine to machine."""

import os
from pathlib import Path


def text_if_any(path: Path) -> str:
    """Empty where this machine has no such file."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def read_numbers(*paths: Path) -> list[int]:
    """The numbers in these files. A cgroup spells no limit `max` or -1, which yields none."""
    return [int(word) for path in paths for word in text_if_any(path).split() if word.isdecimal()]
