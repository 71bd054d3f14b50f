"""The room in /dev/shm."""

import os
import shutil
from pathlib import Path

from msgspec import Struct

from ringcheck.model.units import format_size

_SHM_DIR = Path("/dev/shm")
_COMFORTABLE_BYTES = 512 << 20


class SharedMemory(Struct, frozen=True, kw_only=True):
    total_bytes: int | None = None
    free_bytes: int | None = None
    problem: str | None = None


def examine_shared_memory() -> SharedMemory:
    if not os.access(_SHM_DIR, os.W_OK):
        return SharedMemory(problem=f"{_SHM_DIR} is missing or read-only; mount a tmpfs there")
    usage = shutil.disk_usage(_SHM_DIR)
    if not usage.total:  # a tmpfs with no limit
        return SharedMemory()
    problem = None
    if usage.free < _COMFORTABLE_BYTES:
        problem = (
            f"ranks on one host talk through {_SHM_DIR}, and {format_size(usage.free)} may be too "
            "little; free or enlarge it (Docker: --shm-size=1g)"
        )
    return SharedMemory(total_bytes=usage.total, free_bytes=usage.free, problem=problem)
