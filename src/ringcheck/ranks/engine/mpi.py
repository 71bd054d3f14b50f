"""MPI on host memory, through mpi4py."""

import ctypes
import mmap
import os
import re
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
import psutil
from mpi4py import MPI

from ringcheck.model.bench import engine
from ringcheck.model.bench.collectives import NO_OP, Shape
from ringcheck.model.bench.dtypes import DTYPES
from ringcheck.model.bench.engine import ROOT
from ringcheck.model.launch.machine import Rank
from ringcheck.ranks.engine.backend import Backend, Buffers, Bytes, Call, EngineError, Memory
from ringcheck.ranks.engine.identity import Function, identify

_TYPES = {
    "int8": MPI.INT8_T,
    "uint8": MPI.UINT8_T,
    "int32": MPI.INT32_T,
    "uint32": MPI.UINT32_T,
    "int64": MPI.INT64_T,
    "uint64": MPI.UINT64_T,
    "float": MPI.FLOAT,
    "double": MPI.DOUBLE,
}
_LIBRARIES = (ctypes.CDLL(None), ctypes.CDLL(MPI.__file__))
_OPS = {"sum": MPI.SUM, "prod": MPI.PROD, "min": MPI.MIN, "max": MPI.MAX}
_FUNCTIONS = {
    "all_reduce": "Allreduce",
    "all_gather": "Allgather",
    "reduce_scatter": "Reduce_scatter_block",
    "broadcast": "Bcast",
    "reduce": "Reduce",
    "alltoall": "Alltoall",
    "gather": "Gather",
    "scatter": "Scatter",
    "sendrecv": "Sendrecv",
}


class HostMemory:
    def __init__(self, size: int) -> None:
        self.bytes = np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), np.uint8)
        self.bytes.fill(0)  # takes the page faults before any clock runs

    def write(self, offset: int, data: Bytes) -> None:
        self.bytes[offset : offset + data.size] = data

    def copy(self, target: int, source: int, size: int) -> None:
        self.write(target, self.read(source, size))

    def read(self, offset: int, size: int) -> Bytes:
        return self.bytes[offset : offset + size]


class MpiBackend(Backend):
    rotates_buffers = False  # as in the OSU benchmarks, whose figures MPI's users know
    in_place_undefined = ()
    in_place_from_start = ("reduce_scatter",)

    def __init__(self, load: engine.Load) -> None:
        self._load = load
        self._world = MPI.COMM_WORLD
        self.ranks = load.own_ranks
        self._rank = load.own_ranks[0]

    def describe(self) -> engine.Loaded:
        unsupported = {
            operation.id: f"MPI has no {lack}"
            for operation in self._load.operations
            if (lack := _lack(operation))
        }
        names = dict.fromkeys(_FUNCTIONS[o.collective] for o in self._load.operations)
        # mpi4py prefers the large-count functions of MPI 4.
        symbols = [f"MPI_{name}_c" if MPI.VERSION >= 4 else f"MPI_{name}" for name in names]
        present = [symbol for symbol in self._load.functions if _library_with(symbol)]
        libraries = identify(map(bound_function, (*symbols, *present)), _library_version())
        rank = Rank(rank=self._rank, host=self._load.node, pid=os.getpid(), libraries=libraries)
        return engine.Loaded((rank,), unsupported, None, frozenset(present))

    def connect(self, unique_id: bytes | None) -> engine.Connected:
        if self._world.size == self._load.ranks and self._world.rank != self._rank:
            raise EngineError(f"MPI calls it rank {self._world.rank}, unlike the launcher")
        return engine.Connected(self._world.size, psutil.virtual_memory().available)

    def allocate(self, size: int) -> Sequence[Memory]:
        self._memory = HostMemory(size)
        return [self._memory]

    def bind(
        self, operation: engine.Operation, shape: Shape, buffers: Sequence[Buffers], in_place: bool
    ) -> list[Call]:
        def message(offset: int, count: int) -> tuple[Bytes, int, MPI.Datatype]:
            data = self._memory.read(offset, count * DTYPES[operation.dtype].itemsize)
            return data, shape.block, _TYPES[operation.dtype]

        send = message(buffers[0].input, shape.send)
        receive = message(buffers[0].output, shape.receive)
        op = () if operation.op == NO_OP else (_OPS[operation.op],)
        function = getattr(self._world, _FUNCTIONS[operation.collective])
        at_root = self._rank == ROOT
        match operation.collective:
            case "sendrecv":
                return [self._bind_sendrecv(send, receive, in_place)]
            case "broadcast" if at_root and not in_place:  # MPI's broadcast has one buffer
                return [partial(function, send, ROOT), partial(np.copyto, receive[0], send[0])]
            case "broadcast":
                return [partial(function, receive, ROOT)]
            case "scatter":
                target = MPI.IN_PLACE if in_place and at_root else receive
                return [partial(function, send if at_root else None, target, ROOT)]
            case "reduce" | "gather":
                source = MPI.IN_PLACE if in_place and at_root else send
                return [partial(function, source, receive if at_root else None, *op, ROOT)]
            case "reduce_scatter" if in_place:
                return [partial(function, MPI.IN_PLACE, send, *op)]
            case _:
                return [partial(function, MPI.IN_PLACE if in_place else send, receive, *op)]

    def _bind_sendrecv(self, send: Any, receive: Any, in_place: bool) -> Call:
        to, source = ((self._rank + step) % self._load.ranks for step in (1, -1))
        if in_place:
            return partial(self._world.Sendrecv_replace, receive, to, 0, source, 0)
        return partial(self._world.Sendrecv, send, to, 0, receive, source, 0)

    def issue(self, calls: Iterable[Call]) -> None:
        try:
            for call in calls:
                call()
        except MPI.Exception as error:
            raise EngineError(" ".join(str(error).split())) from None

    def wait(self) -> None:
        """Blocking calls have completed when they return."""

    def capture(self, calls: Iterable[Call]) -> NoReturn:
        raise EngineError("MPI has no graphs")

    def barrier(self) -> None:
        self._world.Barrier()

    def close(self) -> None:
        MPI.Finalize()


def _lack(operation: engine.Operation) -> str | None:
    if operation.dtype not in _TYPES:
        return f"{operation.dtype} type"
    return None if operation.op in (*_OPS, NO_OP) else f"{operation.op} operation"


def bound_function(symbol: str) -> Function:
    """Returns what a call reaches: a preloaded library comes before the one that mpi4py links."""
    return getattr(_library_with(symbol), symbol)


def _library_with(symbol: str) -> ctypes.CDLL | None:
    return next((library for library in _LIBRARIES if hasattr(library, symbol)), None)


def _library_version() -> str:
    first_part = re.split(r"[,\n\0]", MPI.Get_library_version())[0]
    return " ".join(first_part.replace("Version:", "").split())
