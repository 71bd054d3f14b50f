"""A rank that calls MPI's C functions, with the handles that mpi4py knows."""

import ctypes
import functools
import time
from ctypes import byref, c_size_t, c_void_p

from mpi4py import MPI

from ringcheck.model.units import format_size
from ringcheck.programs.layout import PAGE
from ringcheck.programs.mpi import REDUCTIONS, TYPES
from ringcheck.programs.script import WORLD, Reference, call
from ringcheck.ranks.engine.backend import EngineError
from ringcheck.ranks.engine.checking.rank import ScriptedRank
from ringcheck.ranks.engine.identity import Function
from ringcheck.ranks.engine.mpi import STATUS_BYTES, bound_function, mpi_error

_LIBC = ctypes.CDLL(None)

_function = functools.cache(bound_function)


class MpiRank(ScriptedRank):
    def __init__(self, number: int) -> None:
        names = {
            name: name.removeprefix("MPI_") for name in (*TYPES.values(), *REDUCTIONS.values())
        }
        names |= {"MPI_2INT": "TWOINT", "MPI_INFO_NULL": "INFO_NULL", WORLD: "COMM_WORLD"}
        handles = {name: getattr(MPI, attribute).handle for name, attribute in names.items()}
        special = {"MPI_IN_PLACE": int(MPI.IN_PLACE), "MPI_UNDEFINED": MPI.UNDEFINED}
        super().__init__(number, handles | special)
        self.variables["status"] = ctypes.create_string_buffer(STATUS_BYTES)
        self._reused, self._reused_size = 0, 0

    def function(self, name: str) -> Function:
        return _function(name)

    def error(self, function: str, status: int) -> EngineError:
        return mpi_error(function, status)

    def select(self) -> None:
        """There is no device."""

    def gpu_bytes(self) -> int:
        return 0

    def host_memory(self) -> int:
        return int(self.variables["memory"].value)

    def reserve(self, size: int) -> None:
        if size > self._reused_size:
            _LIBC.free(c_void_p(self._reused))
            self.allocate(size)
            self._reused, self._reused_size = self.host_memory(), size
        self.variables["memory"].value = self._reused

    def allocate(self, size: int) -> None:
        if _LIBC.posix_memalign(byref(self.variables["memory"]), c_size_t(PAGE), c_size_t(size)):
            raise MemoryError(f"cannot allocate {format_size(size)}")

    def release(self) -> None:
        _LIBC.free(self.variables["memory"])

    def usleep(self, microseconds: int) -> None:
        time.sleep(microseconds / 1e6)

    def wait_for_all(self, count: int) -> None:
        """Goes through mpi4py, which knows how wide a request is in an array."""
        handles = (self.variables[f"request[{number}]"].value for number in range(count))
        try:
            MPI.Request.Waitall([MPI.Request.fromhandle(handle) for handle in handles])
        except MPI.Exception as error:
            raise self.error("MPI_Waitall", error.error_code) from None

    def test_until_done(self, request: Reference) -> None:
        test, done = call("MPI_Test", request, Reference("done"), Reference("status")), 0
        while not done:
            self.follow(test)
            done = self.variables["done"].value
