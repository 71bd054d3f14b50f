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
_TELLING_LIBRARY = re.compile(rb"/(lib(?:mpi|pmi|open-rte|torch)[^/\s]*)$", re.M)
_FULL_VERSION = re.compile(r"(\.so\.\d+)[.\d]*$")


class Rank:
    """Waits at the gate that `ranks/escort.py` opens when all ranks may go on."""

    def __init__(self, gate: int) -> None:
        self._gate = gate
        self._modules = 0
        self._libraries: list[str] = []
        self._told: dict[str, Any] = {}
        os.set_inheritable(gate, False)
        faulthandler.register(signal.SIGUSR2, gate)

    def news_of_world(self) -> dict[str, Any] | None:
        """What shows whether the ranks form one job, if it has changed."""
        if self._modules != len(sys.modules):
            self._modules = len(sys.modules)
            with suppress(OSError), open("/proc/self/maps", "rb") as maps:  # noqa: PTH123 (tests patch Path)
                names = map(os.fsdecode, _TELLING_LIBRARY.findall(maps.read()))
                self._libraries = sorted({_FULL_VERSION.sub(r"\1", name) for name in names})
        mpi = _running_mpi()
        size = mpi.COMM_WORLD.Get_size() if mpi else self._told.get("size")
        world = {"pid": os.getpid(), "size": size, "libraries": self._libraries}
        changed, self._told = world != self._told, world
        return world if changed else None

    def wait(self) -> None:
        """MPI may still hold a message that another rank needs, and sends only when called."""
        while not select.select([self._gate], [], [], _PROGRESS_SECONDS)[0]:
            if mpi := _running_mpi():
                mpi.COMM_SELF.Iprobe()
        os.read(self._gate, 1)


def _running_mpi() -> Any:
    mpi: Any = sys.modules.get("mpi4py.MPI")
    with suppress(AttributeError):  # absent, or half imported
        return mpi if mpi.Is_initialized() is True and not mpi.Is_finalized() else None
    return None
