"""MPI on host memory. mpi4py finds and starts it, and knows its handles."""

import ctypes
import mmap
import os
import re
import time
from collections.abc import Sequence
from functools import cache
from typing import NoReturn

import numpy as np
import psutil
from mpi4py import MPI

from ringcheck.model.bench import engine
from ringcheck.model.bench.benchmarks import BufferKind
from ringcheck.model.bench.collectives import NO_OP, Shape
from ringcheck.model.bench.dtypes import DTYPES
from ringcheck.model.launch.machine import Rank
from ringcheck.ranks.engine.backend import Allocation, Backend, Buffers, EngineError, Work
from ringcheck.ranks.engine.calls import Call, CallList, CFunction
from ringcheck.ranks.engine.identity import Function, identify
from ringcheck.ranks.engine.patterns import Array
from ringcheck.ranks.engine.segments import Bytes, Inspector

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
    "alltoallv": "Alltoallv",
}
_HAS_LARGE_COUNTS = MPI.VERSION >= 4
_MAX_INT = 2**31 - 1
_IN_PLACE = int(MPI.IN_PLACE)
_COPY = CFunction.of(_LIBRARIES[0].memcpy, None)
_MAX_WINDOWS, _MAX_ROTATED_BYTES = 32, 4096
_FIRST_MESSAGES, _MAX_FIRST_SECONDS = 256, 0.05
STATUS_BYTES = 256  # more than any MPI's


class HostMemory:
    def __init__(self, size: int) -> None:
        self._bytes = np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), np.uint8)
        self._bytes.fill(0)  # takes the page faults before any clock runs
        self.address: int = self._bytes.ctypes.data

    def write(self, address: int, data: Bytes) -> None:
        self.read(address, data.size)[:] = data

    def copy(self, target: int, source: int, size: int) -> None:
        self.write(target, self.read(source, size))

    def read(self, address: int, size: int) -> Bytes:
        offset = address - self.address
        return self._bytes[offset : offset + size]


class MpiBackend(Backend):
    has_own_barrier = True
    in_place_undefined = ()
    in_place_from_start = ("reduce_scatter",)

    def __init__(self, load: engine.Load) -> None:
        self._load = load
        self._world = MPI.COMM_WORLD
        self.ranks = load.own_ranks
        self._rank = load.own_ranks[0]
        self._status = ctypes.create_string_buffer(STATUS_BYTES)
        self._uneven: tuple[Shape, list[Array]] | None = None

    def describe(self) -> engine.Loaded:
        unsupported = {
            operation.id: f"MPI has no {lack}"
            for operation in self._load.operations
            if (lack := _lack(operation))
        }
        names = dict.fromkeys(_FUNCTIONS[o.collective] for o in self._load.operations)
        symbols = list(map(_symbol, names))
        present = [symbol for symbol in self._load.functions if _library_with(symbol)]
        libraries = identify(map(bound_function, (*symbols, *present)), _library_version())
        rank = Rank(rank=self._rank, host=self._load.node, pid=os.getpid(), libraries=libraries)
        return engine.Loaded((rank,), unsupported, None, frozenset(present))

    def connect(self, unique_id: bytes | None) -> engine.Connected:
        if self._world.size == self._load.ranks and self._world.rank != self._rank:
            raise EngineError(f"MPI calls it rank {self._world.rank}, unlike the launcher")
        return engine.Connected(self._world.size, psutil.virtual_memory().available)

    def allocate(self, size: int, kind: BufferKind | None) -> Sequence[Allocation]:
        memory = HostMemory(size)
        self._use_the_queues()
        return [Allocation(memory.address, Inspector(memory))]

    def _use_the_queues(self) -> None:
        """An MPI's first messages each fault in a page of its queues, which takes ten times longer.

        These go past any wrapper, and carry the word to stop if they are slow.
        """
        deadline, is_late = time.monotonic() + _MAX_FIRST_SECONDS, ctypes.c_int()
        how = (1, MPI.INT.handle, MPI.MAX.handle, self._world.handle)
        agree = CallList([_for_lists("PMPI_Allreduce")(_IN_PLACE, ctypes.addressof(is_late), *how)])
        for _ in range(_FIRST_MESSAGES):
            is_late.value = time.monotonic() > deadline
            agree.run()
            if is_late.value:
                return

    def max_windows(self, size: int) -> int:
        """One, as in the OSU benchmarks, unless all are too small for a cache to tell."""
        return _MAX_WINDOWS if size <= _MAX_ROTATED_BYTES else 1

    def bind(self, work: Work, buffers: Sequence[Buffers]) -> list[Call]:
        largest = work.shape.span if work.shape.uneven_blocks else work.shape.block
        if largest > _MAX_INT and not _HAS_LARGE_COUNTS:
            raise EngineError("this MPI cannot count beyond 2^31 elements; lower --max-bytes")
        return self._bind(work, *buffers[0])

    def _bind(self, work: Work, input: int, output: int) -> list[Call]:
        operation, shape, root, in_place = work
        function, world = _for_lists(_symbol(_FUNCTIONS[operation.collective])), self._world.handle
        at_root = self._rank == root
        block = (shape.block, _TYPES[operation.dtype].handle)
        op = _OPS[operation.op].handle if operation.traits.reduces else 0
        # Of a collective with a root, only the root can work in place.
        is_in_place = in_place and (at_root or not operation.traits.has_root)
        source = _IN_PLACE if is_in_place else input
        match operation.collective:
            case "all_reduce" | "reduce_scatter":
                return [function(source, output, *block, op, world)]
            case "all_gather" | "alltoall":
                return [function(source, *block, output, *block, world)]
            case "reduce":
                return [function(source, output if at_root else 0, *block, op, root, world)]
            case "gather":
                return [function(source, *block, output if at_root else 0, *block, root, world)]
            case "scatter":
                target = _IN_PLACE if is_in_place else output
                return [function(input if at_root else 0, *block, target, *block, root, world)]
            case "broadcast" if at_root and not in_place:  # MPI's broadcast has one buffer
                size = shape.block * DTYPES[operation.dtype].itemsize
                return [function(input, *block, root, world), _COPY(output, input, size)]
            case "broadcast":
                return [function(output, *block, root, world)]
            case "alltoallv":
                sends, receives = self._uneven_blocks(shape)
                return [function(input, *sends, block[1], output, *receives, block[1], world)]
        to, sender = ((self._rank + step) % self._load.ranks for step in (1, -1))
        last = (sender, 0, world, ctypes.addressof(self._status))
        if in_place:
            return [_for_lists(_symbol("Sendrecv_replace"))(output, *block, to, 0, *last)]
        return [function(input, *block, to, 0, output, *block, *last)]

    def _uneven_blocks(self, shape: Shape) -> list[tuple[int, int]]:
        """Returns the addresses of the counts and offsets by peer, to send and to receive."""
        if self._uneven is None or self._uneven[0] != shape:  # they must outlive the calls
            ahead = np.arange(self._load.ranks) - self._rank
            blocks = np.array(shape.uneven_blocks, np.int64 if _HAS_LARGE_COUNTS else np.intc)
            self._uneven = shape, [blocks[distances].T.copy() for distances in (ahead, -ahead)]
        return [(counts.ctypes.data, offsets.ctypes.data) for offsets, counts in self._uneven[1]]

    def completion(self) -> list[Call]:
        """Blocking calls have completed when they return."""
        return []

    def while_waiting(self) -> None:
        """No call is ever busy."""

    def capture(self, calls: Sequence[Call]) -> NoReturn:
        raise EngineError("MPI has no graphs")

    def barrier(self) -> list[Call]:
        return [_for_lists("MPI_Barrier")(self._world.handle)]

    def close(self) -> None:
        MPI.Finalize()


def _lack(operation: engine.Operation) -> str | None:
    if operation.dtype not in _TYPES:
        return f"{operation.dtype} type"
    return None if operation.op in (*_OPS, NO_OP) else f"{operation.op} operation"


def mpi_error(function: str, status: int) -> EngineError:
    return EngineError(f"{function} failed: {' '.join(MPI.Get_error_string(status).split())}")


def _symbol(name: str) -> str:
    return f"MPI_{name}_c" if _HAS_LARGE_COUNTS else f"MPI_{name}"


@cache
def _for_lists(symbol: str) -> CFunction:
    return CFunction.of(bound_function(symbol), mpi_error)


def bound_function(symbol: str) -> Function:
    """Returns what a call reaches: a preloaded library comes before the one that mpi4py links."""
    return getattr(_library_with(symbol), symbol)


def _library_with(symbol: str) -> ctypes.CDLL | None:
    return next((library for library in _LIBRARIES if hasattr(library, symbol)), None)


def _library_version() -> str:
    first_part = re.split(r"[,\n\0]", MPI.Get_library_version())[0]
    return " ".join(first_part.replace("Version:", "").split())
