"""NCCL or RCCL on device memory."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from ctypes import CDLL, byref, c_int, c_void_p
from dataclasses import dataclass
from functools import partial

from ringcheck.model.bench import engine
from ringcheck.model.bench.benchmarks import BufferKind
from ringcheck.model.bench.collectives import Shape
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.machine import Rank
from ringcheck.model.launch.sharing import HOST_ID_PREFIX, HOST_ID_VARIABLE, plan_sharing
from ringcheck.ranks.engine.backend import Allocation, Backend, Buffers, EngineError, Work
from ringcheck.ranks.engine.calls import Call, CallList
from ringcheck.ranks.engine.identity import identify
from ringcheck.ranks.engine.kernels import KernelInspector
from ringcheck.ranks.engine.nccl import IN_PROGRESS, Endpoint, Nccl, UniqueId
from ringcheck.ranks.engine.patterns import can_tell
from ringcheck.ranks.engine.registration import Registration
from ringcheck.ranks.engine.runtime import (
    CAPTURE_THREAD_LOCAL,
    NOT_READY,
    Cuda,
    Device,
    Hip,
    HostError,
    Runtime,
)
from ringcheck.ranks.engine.segments import Inspector

_Version = tuple[int, int, int]


@dataclass(frozen=True)
class _Vendor:
    title: str
    runtime: Callable[[CDLL], Runtime]
    fp8_since: _Version | None  # None: the encoding depends on the GPU, so we cannot check it
    compiles_ptx: bool


_VENDORS = {
    "nccl": _Vendor("NCCL", Cuda, fp8_since=(2, 24, 0), compiles_ptx=True),
    "rccl": _Vendor("RCCL", Hip, fp8_since=None, compiles_ptx=False),
}
_FP8_REDUCTION_CAPABILITY = 9
_MAX_WINDOWS = 1000
# Of floats, which even cut-down builds have.
_BARRIER = Work(engine.Operation("all_reduce", "float", "sum"), Shape(1, 1, 1), 0, in_place=True)


class GpuBackend(Backend):
    has_own_barrier = False
    in_place_undefined = ("alltoall", "sendrecv")
    in_place_from_start = ()

    def __init__(self, load: engine.Load) -> None:
        self._load = load
        self._vendor = _VENDORS[load.engine]
        self.ranks = load.own_ranks
        self.nccl = _open_library(load.library or "", self._vendor.title)
        if load.share_gpu:
            self._allow_sharing()
        with ThreadPoolExecutor(1) as pool:  # hashing takes as long as waking the GPU
            functions = [self.nccl.function(operation.collective) for operation in load.operations]
            self._present = [name for name in load.functions if hasattr(self.nccl.library, name)]
            functions += (self.nccl.library[name] for name in self._present)
            libraries = pool.submit(identify, functions, self.nccl.title)
            self.runtime = self._vendor.runtime(self.nccl.library)
            self.devices = self._open_devices()
            self._libraries = libraries.result()
        self.endpoints: list[Endpoint] = []
        self._waits: dict[int, CallList] = {}  # by stream
        self._registration: Registration | None = None

    def describe(self) -> engine.Loaded:
        ranks = tuple(
            Rank(
                rank=rank,
                host=self._load.node,
                pid=os.getpid(),
                device=device.name,
                bus_id=device.bus_id,
                libraries=self._libraries,
            )
            for rank, device in zip(self.ranks, self.devices, strict=True)
        )
        unsupported = {o.id: lack for o in self._load.operations if (lack := self._lack(o))}
        unique_id = None
        if 0 in self.ranks:
            self.nccl.call("ncclGetUniqueId", byref(made := UniqueId()))
            unique_id = bytes(made)
        uuids = tuple(device.uuid for device in self.devices)
        return engine.Loaded(ranks, unsupported, unique_id, frozenset(self._present), uuids)

    def connect(self, unique_id: bytes | None) -> engine.Connected:
        ranks, shared_id = self._load.ranks, UniqueId.from_buffer_copy(unique_id or b"")
        communicators = [c_void_p() for _ in self.ranks]
        self.nccl.call("ncclGroupStart")
        for rank, device, communicator in zip(self.ranks, self.devices, communicators, strict=True):
            device.select()
            self.nccl.call("ncclCommInitRank", byref(communicator), ranks, shared_id, rank)
        if status := self.nccl.library.ncclGroupEnd():
            raise self.nccl.error("ncclCommInitRank", status)
        self.nccl.forget_warnings()
        for rank, device, communicator in zip(self.ranks, self.devices, communicators, strict=True):
            self.endpoints.append(Endpoint(rank, ranks, communicator.value or 0, device.stream))
        self.nccl.call("ncclCommCount", communicators[0], byref(count := c_int()))
        return engine.Connected(count.value, min(device.free_bytes() for device in self.devices))

    def allocate(self, size: int, kind: BufferKind | None) -> Sequence[Allocation]:
        if kind:
            self._registration = Registration(self.nccl, kind, self.devices, self.endpoints)
            addresses = self._registration.allocate(size)
        else:
            addresses = [device.allocate(size) for device in self.devices]
        return list(map(Allocation, addresses, map(self._inspector, self.devices)))

    def max_windows(self, size: int) -> int:
        return _MAX_WINDOWS

    def bind(self, work: Work, buffers: Sequence[Buffers]) -> list[Call]:
        each_rank = map(partial(self.nccl.bind, work), buffers, self.endpoints)
        return self.nccl.grouped([call for calls in each_rank for call in calls])

    def completion(self) -> list[Call]:
        """Polls, since a blocking wait would never learn that a peer has failed."""
        query = self.runtime.for_lists("query_stream", NOT_READY)
        return [query(device.stream) for device in self.devices]

    def while_waiting(self) -> None:
        os.sched_yield()
        status = c_int()
        for endpoint in self.endpoints:
            self.nccl.call("ncclCommGetAsyncError", c_void_p(endpoint.communicator), byref(status))
            if status.value not in (0, IN_PROGRESS):
                raise self.nccl.error("a call in flight", status.value)

    def wait_for(self, stream: int) -> None:
        if stream not in self._waits:
            query = self.runtime.for_lists("query_stream", NOT_READY)
            self._waits[stream] = CallList([query(stream)])
        self._waits[stream].run(self.while_waiting)

    @contextmanager
    def capture(self, calls: Sequence[Call]) -> Iterator[list[Call]]:
        runtime = self.runtime
        for device in self.devices:
            device.select()
            runtime.call("begin_capture", device.stream, CAPTURE_THREAD_LOCAL)
        CallList(calls).run()
        graphs = [c_void_p() for _ in self.devices]
        for device, graph in zip(self.devices, graphs, strict=True):
            device.select()
            runtime.call("end_capture", device.stream, byref(graph))
        instances = []
        replay: list[Call] = []
        for device, graph in zip(self.devices, graphs, strict=True):
            device.select()
            instances.append(runtime.get("instantiate", graph, 0))
            replay += [device.selection] if len(self.devices) > 1 else []
            replay.append(runtime.for_lists("launch_graph")(instances[-1], device.stream))
        yield replay
        for instance, graph in zip(instances, graphs, strict=True):
            runtime.call("destroy_instance", instance)
            runtime.call("destroy_graph", graph)

    def barrier(self) -> list[Call]:
        if len(self.ranks) == self._load.ranks:
            return []
        return self.bind(_BARRIER, [Buffers(each.scratch, each.scratch) for each in self.devices])

    def close(self) -> None:
        if self._registration:
            self._registration.end()
        for endpoint in self.endpoints:
            self.nccl.call("ncclCommDestroy", c_void_p(endpoint.communicator))

    def _inspector(self, device: Device) -> Inspector:
        if self._vendor.compiles_ptx:
            with suppress(EngineError):  # a container may lack the driver's compiler
                return KernelInspector(self.runtime, device)
        return Inspector(device)

    def _open_devices(self) -> list[Device]:
        count = self.runtime.get("device_count", kind=c_int)
        if count == 0:
            raise HostError("it sees no GPU")
        # A scheduler may show each process only its own GPUs. ringcheck checks for duplicates.
        first = self._load.first_device
        ordinals = [
            0 if self._load.share_gpu else (first + i) % count for i in range(len(self.ranks))
        ]
        return [Device(self.runtime, ordinal) for ordinal in ordinals]

    def _allow_sharing(self) -> None:
        load = self._load
        try:
            sharing = plan_sharing(load.engine, self.nccl.version, len(self.ranks), load.one_host)
        except UsageError as error:
            raise EngineError(f"this is {self.nccl.title}, and {error}") from None
        for name, value in sharing.defaults.items():
            os.environ.setdefault(name, value)
        if sharing.poses_as_hosts:
            os.environ[HOST_ID_VARIABLE] = f"{HOST_ID_PREFIX}{self.ranks[0]}"

    def _lack(self, operation: engine.Operation) -> str | None:
        dtype, ranks = operation.dtype, self._load.ranks
        if dtype.startswith("f8") and (lack := self._lack_of_fp8(operation)):
            return lack
        if not can_tell(dtype, operation.op, ranks):
            return f"an average of {ranks:,} {dtype} values rounds to 0, so it cannot be checked"
        return None

    def _lack_of_fp8(self, operation: engine.Operation) -> str | None:
        if self._vendor.fp8_since is None:
            return f"the encoding of {self._vendor.title}'s 8-bit floats depends on the GPU"
        if self.nccl.version < self._vendor.fp8_since:
            return f"{self.nccl.title} has no 8-bit floats"
        too_old = any((d.capability or 0) < _FP8_REDUCTION_CAPABILITY for d in self.devices)
        if too_old and operation.traits.reduces:
            return "reducing 8-bit floats needs an sm_90 GPU or newer"
        return None


def _open_library(path: str, title: str) -> Nccl:
    try:
        return Nccl(path, title)
    except EngineError as error:
        if "cannot open shared object file" in str(error.__context__):  # the loader's words
            raise HostError(str(error)) from None
        raise
