"""What `ringcheck_pytest` adds where its process is one rank of several."""

from __future__ import annotations

import faulthandler
import os
import re
import select
import signal
import sys
from contextlib import suppress
from typing import Any

_PROGRESS_SECONDS = 0.01
_TELLING_LIBRARY = re.compile(rb" (/(?:.*/)?lib(?:mpi|pmi|open-rte|torch)[^/\s]*)$", re.M)
_MPI_LIBRARY = re.compile(r"/libmpi(?:ch)?\.so\.(?:12|40)[.\d]*$")
_MPICH_WORLD = 0x44000000
_FULL_VERSION = re.compile(r"(\.so\.\d+)[.\d]*$")


class Rank:
    """Waits at the gate that `ranks/escort.py` opens when all ranks may go on."""

    def __init__(self, gate: int) -> None:
        self._gate = gate
        self._memory_size = b""
        self._libraries: list[str] = []
        self._native: _NativeMpi | None = None
        self._told: dict[str, Any] = {}
        os.set_inheritable(gate, False)
        faulthandler.register(signal.SIGUSR2, gate)

    def news_of_world(self) -> dict[str, Any] | None:
        """What shows whether the ranks form one job, if it has changed."""
        with suppress(OSError):
            # A library that is opened through ctypes shows in no module, but it takes up memory.
            if self._memory_size != (memory_size := _read("/proc/self/statm").split()[0]):
                self._memory_size = memory_size
                self._look_at_libraries()
        mpi = _running_mpi()
        size = mpi.COMM_WORLD.Get_size() if mpi else self._native and self._native.world_size()
        size = size or self._told.get("size")
        world = {"pid": os.getpid(), "size": size, "libraries": self._libraries}
        changed, self._told = world != self._told, world
        return world if changed else None

    def wait(self) -> None:
        """MPI may still hold a message that another rank needs, and sends only when called."""
        while not select.select([self._gate], [], [], _PROGRESS_SECONDS)[0]:
            if mpi := _running_mpi():
                mpi.COMM_SELF.Iprobe()
        os.read(self._gate, 1)

    def _look_at_libraries(self) -> None:
        paths = set(map(os.fsdecode, _TELLING_LIBRARY.findall(_read("/proc/self/maps"))))
        self._libraries = sorted({_FULL_VERSION.sub(r"\1", p.rpartition("/")[2]) for p in paths})
        mpis, self._native = list(filter(_MPI_LIBRARY.search, paths)), None
        if len(mpis) == 1:  # two copies may share their state, and abort when asked
            with suppress(AttributeError):
                self._native = _NativeMpi(mpis[0])


class _NativeMpi:
    """An MPI that the tests loaded without mpi4py. The PMPI_ names stay out of a library proof."""

    def __init__(self, path: str) -> None:
        import ctypes

        self._library = ctypes.CDLL(path, os.RTLD_NOLOAD | os.RTLD_LAZY)
        self._answer = ctypes.pointer(ctypes.c_int())
        self._world = _MPICH_WORLD if ".so.12" in path else self._library.ompi_mpi_comm_world

    def world_size(self) -> int | None:
        if self._ask("PMPI_Initialized") and not self._ask("PMPI_Finalized"):
            return self._ask("PMPI_Comm_size", self._world)
        return None

    def _ask(self, function: str, *args: object) -> int:
        getattr(self._library, function)(*args, self._answer)
        return self._answer.contents.value


def _read(path: str) -> bytes:
    with open(path, "rb") as file:  # noqa: PTH123 (tests patch Path)
        return file.read()


def _running_mpi() -> Any:
    mpi: Any = sys.modules.get("mpi4py.MPI")
    with suppress(AttributeError):  # absent, or half imported
        return mpi if mpi.Is_initialized() is True and not mpi.Is_finalized() else None
    return None
