"""Reads /sys, /proc and /dev, where any file may be absent, denied or unable to answer."""

import os
import re
from pathlib import Path

ROOT = Path("/")


def at(path: str) -> Path:
    return ROOT / path.removeprefix("/")


def read(path: Path) -> str | None:
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip() or None
    except OSError:
        return None


def read_number(path: Path) -> float | None:
    """Returns the number that a file begins with. Drivers write -1 or `Unknown` for none."""
    number = re.match(r"\d+(\.\d+)?", read(path) or "")
    return float(number[0]) if number else None


def entries(folder: Path) -> list[Path]:
    """Returns what a folder holds, with mlx5_2 before mlx5_10."""
    try:
        names = os.listdir(folder)  # noqa: PTH208 (before 3.13, iterdir raises only when iterated)
    except OSError:
        return []
    names.sort(key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(9), name))
    return [folder / name for name in names]
