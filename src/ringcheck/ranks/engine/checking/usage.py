"""How much of each resource this process holds."""

import ctypes
import mmap
import os
from pathlib import Path

from ringcheck.model.check.messages import Usage

_LIBC = ctypes.CDLL(None)
_DATA_FIELD = 5  # of /proc/self/statm


def _heap_reader() -> "ctypes._NamedFuncPointer":
    """mallinfo2 came with glibc 2.33. Before it, the same ten fields were ints."""
    is_wide = hasattr(_LIBC, "mallinfo2")
    names = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    fields = [(name, ctypes.c_size_t if is_wide else ctypes.c_uint) for name in names.split()]
    function = _LIBC["mallinfo2" if is_wide else "mallinfo"]
    function.restype = type("MallInfo", (ctypes.Structure,), {"_fields_": fields})
    return function


_mallinfo = _heap_reader()


def heap_bytes() -> int:
    """Counts what malloc has handed out. The resident size would hide a small leak for long."""
    info = _mallinfo()
    return int(info.uordblks + info.hblkhd)


def heap_is_visible() -> bool:
    """Returns False where another allocator, such as jemalloc, has taken malloc's place."""
    before, block = heap_bytes(), bytearray(1 << 20)
    return heap_bytes() - before >= len(block) // 2


def measure_usage(gpu_bytes: int) -> Usage:
    return Usage(
        heap=heap_bytes(),
        mapped=int(Path("/proc/self/statm").read_bytes().split()[_DATA_FIELD]) * mmap.PAGESIZE,
        gpu=gpu_bytes,
        descriptors=len(os.listdir("/proc/self/fd")),  # noqa: PTH208 (no Path for each)
        threads=len(os.listdir("/proc/self/task")),  # noqa: PTH208
    )
