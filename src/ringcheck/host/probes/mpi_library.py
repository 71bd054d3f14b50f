"""Finds which MPI library mpi4py loads. MPI is never initialised."""

import ctypes
import os
from pathlib import Path


def describe() -> dict[str, str | None]:
    try:
        import mpi4py
    except ImportError:
        return {}
    os.environ.pop("MPI4PY_RC_INITIALIZE", None)  # it would overrule the next line
    mpi4py.rc.initialize = False
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError, OSError) as error:
        return {"mpi4py": mpi4py.__version__, "error": str(error)}
    return {
        "mpi4py": mpi4py.__version__,
        "banner": MPI.Get_library_version(),
        "path": file_that_defines("MPI_Init", MPI.__file__),
    }


def file_that_defines(symbol: str, extension: str) -> str | None:
    preloaded = getattr(ctypes.CDLL(None), symbol, None)
    address = ctypes.cast(preloaded or ctypes.CDLL(extension)[symbol], ctypes.c_void_p).value or 0
    for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines():
        span, *fields = line.split(maxsplit=5)
        start, end = (int(bound, 16) for bound in span.split("-"))
        if start <= address < end:
            return fields[-1]
    return None
