"""Loads a pickle of plain data. Its code is never run, and it cannot use up the memory."""

import io
import pickle
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

_SPARE_BYTES = 256 << 20
_MAX_EXPANSION = 30  # objects take about 6 times the bytes of their pickle


class _DataOnly(pickle.Unpickler):
    """A pickle can call only what it has looked up, and here it can look up nothing."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it holds code ({module}.{name}), which is never run")


def load_data(data: bytes) -> Any:
    """Raises ValueError for a pickle that is damaged or holds code."""
    # From a buffer that it can look into, the unpickler reads several times as fast.
    unpickler = _DataOnly(io.BufferedReader(io.BytesIO(data), len(data) or 1))
    try:
        with _at_most(_SPARE_BYTES + _MAX_EXPANSION * len(data)):
            return unpickler.load()
    except MemoryError:
        raise ValueError("it asks for far more memory than its size explains") from None
    except Exception as error:  # damage can make it raise nearly anything
        raise ValueError(str(error)) from None


@contextmanager
def _at_most(more_bytes: int) -> Iterator[None]:
    """One wrong byte in an index makes the unpickler fill a table of many gigabytes."""
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    with suppress(OSError):  # files are also read where there is no /proc
        pages = int(Path("/proc/self/statm").read_text().split()[0])
        limit = pages * resource.getpagesize() + more_bytes
        if soft == resource.RLIM_INFINITY or limit < soft:
            resource.setrlimit(resource.RLIMIT_AS, (limit, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
