"""Lets a rank make its calls on the core that the same rank of another launch has just left.

Cores differ in speed for milliseconds at a time, as when a neighbour uses one's other thread.
"""

import ctypes
import os
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

from ringcheck.model.bench.engine import Core

_present_cpu = ctypes.CDLL(None).sched_getcpu


def present_core() -> Core:
    cpu = _present_cpu()
    surroundings = (os.uname().nodename, _numa_node(cpu), sorted(os.sched_getaffinity(0)))
    return Core(cpu, zlib.crc32(repr(surroundings).encode()))


def move_to(core: Core) -> None:
    """Moves this thread without binding it, so that the scheduler can still part two busy ones.

    It stays away from another NUMA node, and from a launch that is bound in another way.
    """
    here = present_core()
    if here.cpu != core.cpu and here.surroundings == core.surroundings:
        allowed = os.sched_getaffinity(0)
        with suppress(PermissionError):  # a sandbox's refusal costs only some precision
            os.sched_setaffinity(0, {core.cpu})
            os.sched_setaffinity(0, allowed)


@cache
def _numa_node(cpu: int) -> int:
    nodes = Path(f"/sys/devices/system/cpu/cpu{cpu}").glob("node[0-9]*")
    return next((int(node.name.removeprefix("node")) for node in nodes), 0)
