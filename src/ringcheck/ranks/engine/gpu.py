"""NCCL or RCCL on device memory."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from ctypes import CDLL, byref, c_int, c_void_p
from dataclasses import dataclass
from functools import partial

from ringcheck.model.bench import engine
from ringcheck.model.bench.collectives import COLLECTIVES, Shape
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.machine import Rank
from ringcheck.model.launch.sharing import HOST_ID_PREFIX, HOST_ID_VARIABLE, plan_sharing
from ringcheck.ranks.engine.backend import Backend, Buffers, Call, EngineError, Memory
from ringcheck.ranks.engine.identity import identify
from ringcheck.ranks.engine.nccl import IN_PROGRESS, Endpoint, Nccl, UniqueId
from ringcheck.ranks.engine.runtime import (
    CAPTURE_THREAD_LOCAL,
    NOT_READY,
    Cuda,
    Device,
    Hip,
    Runtime,
)

_Version = tuple[int, int, int]


@dataclass(frozen=True)
class _Vendor:
    title: str
    runtime: Callable[[CDLL], Runtime]
    fp8_since: _Version | None  # None: the encoding depends on the GPU, so we cannot check it


_VENDORS = {
    "nccl": _Vendor("NCCL", Cuda, fp8_since=(2, 24, 0)),
    "rccl": _Vendor("RCCL", Hip, fp8_since=None),
}
_FP8_REDUCTION_CAPABILITY = 9
_POLLS_BETWEEN_YIELDS = 16
_POLLS_BETWEEN_ERROR_CHECKS = 1000
_BARRIER = engine.Operation("all_reduce", "float", "sum")  # which even cut-down builds have


class GpuBackend(Backend):
    rotates_buffers = True
    in_place_undefined = ("alltoall", "sendrecv")
    in_place_from_start = ()

    def __init__(self, load: engine.Load) -> None:
        self._load = load
        self._vendor = _VENDORS[load.engine]
        self.ranks = load.own_ranks
        self.nccl = Nccl(load.library or "", self._vendor.title)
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
        self._query = self.runtime.function("query_stream")
        self.endpoints: list[Endpoint] = []
        self._barrier: list[Call] = []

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
        return engine.Loaded(ranks, unsupported, unique_id, frozenset(self._present))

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
        calls = []
        for rank, device, communicator in zip(self.ranks, self.devices, communicators, strict=True):
            self.endpoints.append(Endpoint(rank, ranks, communicator.value or 0, device.stream))
            calls += self.nccl.bind(_BARRIER, 1, device.scratch, device.scratch, self.endpoints[-1])
        if len(self.ranks) < ranks:
            self._barrier = self.nccl.grouped(calls)
        self.nccl.call("ncclCommCount", communicators[0], byref(count := c_int()))
        return engine.Connected(count.value, min(device.free_bytes() for device in self.devices))

    def allocate(self, size: int) -> Sequence[Memory]:
        for device in self.devices:
            device.allocate(size)
        return self.devices

    def bind(
        self, operation: engine.Operation, shape: Shape, buffers: Sequence[Buffers], in_place: bool
    ) -> list[Call]:
        calls = []
        for device, endpoint, at in zip(self.devices, self.endpoints, buffers, strict=True):
            source, target = device.base + at.input, device.base + at.output
            calls += self.nccl.bind(operation, shape.block, source, target, endpoint)
        return self.nccl.grouped(calls)

    def issue(self, calls: Iterable[Call]) -> None:
        for call in calls:
            if status := call():
                raise self.nccl.error(getattr(call, "func", call).__name__, status)

    def wait(self) -> None:
        for device in self.devices:
            self.wait_for(device.stream)

    def wait_for(self, stream: int) -> None:
        """Polls, since a blocking wait would never learn that a peer has failed."""
        query, polls = partial(self._query, c_void_p.from_param(stream)), 0
        while (status := query()) == NOT_READY:
            polls += 1
            if polls % _POLLS_BETWEEN_YIELDS == 0:  # a yield takes longer than a poll
                os.sched_yield()
            if polls % _POLLS_BETWEEN_ERROR_CHECKS == 0:
                self._raise_asynchronous_error()
        if status:
            self.runtime.check("a kernel", status)

    @contextmanager
    def capture(self, calls: Iterable[Call]) -> Iterator[list[Call]]:
        runtime = self.runtime
        for device in self.devices:
            device.select()
            runtime.call("begin_capture", device.stream, CAPTURE_THREAD_LOCAL)
        self.issue(calls)
        graphs = [c_void_p() for _ in self.devices]
        for device, graph in zip(self.devices, graphs, strict=True):
            device.select()
            runtime.call("end_capture", device.stream, byref(graph))
        instances = []
        replay: list[Call] = []
        for device, graph in zip(self.devices, graphs, strict=True):
            device.select()
            instances.append(runtime.get("instantiate", graph, 0))
            replay += [device.select] if len(self.devices) > 1 else []
            replay.append(partial(runtime.call, "launch_graph", instances[-1], device.stream))
        yield replay
        for instance, graph in zip(instances, graphs, strict=True):
            runtime.call("destroy_instance", instance)
            runtime.call("destroy_graph", graph)

    def barrier(self) -> None:
        self.issue(self._barrier)
        self.wait()

    def close(self) -> None:
        for endpoint in self.endpoints:
            self.nccl.call("ncclCommDestroy", c_void_p(endpoint.communicator))

    def _open_devices(self) -> list[Device]:
        count = self.runtime.get("device_count", kind=c_int)
        if count == 0:
            raise EngineError("it sees no GPU")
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
        if not operation.dtype.startswith("f8"):
            return None
        if self._vendor.fp8_since is None:
            return f"the encoding of {self._vendor.title}'s 8-bit floats depends on the GPU"
        if self.nccl.version < self._vendor.fp8_since:
            return f"{self.nccl.title} has no 8-bit floats"
        too_old = any((d.capability or 0) < _FP8_REDUCTION_CAPABILITY for d in self.devices)
        if too_old and COLLECTIVES[operation.collective].reduces:
            return "reducing 8-bit floats needs an sm_90 GPU or newer"
        return None

    def _raise_asynchronous_error(self) -> None:
        status = c_int()
        for endpoint in self.endpoints:
            self.nccl.call("ncclCommGetAsyncError", c_void_p(endpoint.communicator), byref(status))
            if status.value not in (0, IN_PROGRESS):
                raise self.nccl.error("a call in flight", status.value)
