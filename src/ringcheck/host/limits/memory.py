"""How much memory new processes can take."""

import re

import psutil

from ringcheck.host.limits.cgroups import cgroup_dirs
from ringcheck.host.system_files import read_numbers, text_if_any


def available_memory() -> int:
    """Bytes to be had without swapping and without reaching a cgroup's limit."""
    room = [psutil.virtual_memory().available]
    for group in cgroup_dirs("memory"):
        names = ("memory.max", "memory.high", "memory.limit_in_bytes")
        if limits := read_numbers(*(group / name for name in names)):
            used = sum(read_numbers(group / "memory.current", group / "memory.usage_in_bytes"))
            cached = _file_cache(text_if_any(group / "memory.stat"))
            room.append(min(limits) - max(used - cached, 0))
    return max(min(room), 0)


def _file_cache(stat: str) -> int:
    """Cached files count as used, but the kernel drops them before it kills anything."""
    prefix = "total_" if "total_inactive_file" in stat else ""  # version 1: with child groups
    return sum(map(int, re.findall(rf"^{prefix}(?:in)?active_file (\d+)$", stat, re.M)))
