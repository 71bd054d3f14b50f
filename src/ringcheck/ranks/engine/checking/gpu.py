"""A rank that calls NCCL or RCCL. Its buffers are filled and compared in a copy on the host."""

import ctypes
from ctypes import byref, c_void_p

from ringcheck.model.check.program import MAX_STREAMS
from ringcheck.programs import nccl as dialect
from ringcheck.programs.layout import PAGE
from ringcheck.programs.script import WORLD
from ringcheck.ranks.engine import nccl
from ringcheck.ranks.engine.backend import EngineError
from ringcheck.ranks.engine.checking.rank import ScriptedRank
from ringcheck.ranks.engine.gpu import GpuBackend
from ringcheck.ranks.engine.identity import Function
from ringcheck.ranks.engine.runtime import CAPTURE_THREAD_LOCAL, STREAM_NON_BLOCKING

_CONSTANTS = {
    **{name: nccl.TYPES[dtype] for dtype, name in dialect.TYPES.items()},
    **{name: nccl.OPS[op] for op, name in dialect.REDUCTIONS.items()},
    "NULL": 0,
    "NCCL_SPLIT_NOCOLOR": -1,
    "NCCL_WIN_COLL_SYMMETRIC": nccl.WINDOW_SYMMETRIC,
    "ncclScalarHostImmediate": 1,
}
_MIN_RESERVED_BYTES = 4 << 20


class GpuRank(ScriptedRank):
    def __init__(self, backend: GpuBackend, index: int) -> None:
        self._backend, self._runtime = backend, backend.runtime
        self._device = device = backend.devices[index]
        self._is_first_on_gpu = all(
            (earlier.bus_id, earlier.uuid) != (device.bus_id, device.uuid)
            for earlier in backend.devices[:index]
        )
        device.select()
        more = (
            self._runtime.get("create_stream", STREAM_NON_BLOCKING) for _ in range(1, MAX_STREAMS)
        )
        streams = {f"stream[{n}]": stream for n, stream in enumerate((device.stream, *more))}
        own = {WORLD: backend.endpoints[index].communicator, "scratch": device.scratch}
        super().__init__(backend.ranks[index], _CONSTANTS | streams | own)
        self.variables["id"] = nccl.UniqueId()
        self._reused = self._mirror = self._reserved_size = self._fresh = 0
        self._graph, self._graph_instance = c_void_p(), 0

    def function(self, name: str) -> Function:
        return getattr(self._backend.nccl.library, name)

    def error(self, function: str, status: int) -> EngineError:
        return self._backend.nccl.error(function, status)

    def select(self) -> None:
        self._device.select()

    def gpu_bytes(self) -> int:
        """Ranks that share a GPU would each count all of its memory."""
        return -self._device.free_bytes() if self._is_first_on_gpu else 0

    def host_memory(self) -> int:
        return self._mirror

    def reserve(self, size: int) -> None:
        if size > self._reserved_size:
            if self._reserved_size:
                self._runtime.call("free", self._reused)
                self._runtime.call("free_pinned", self._mirror)
            self._reserved_size = max(size + size // 4, _MIN_RESERVED_BYTES)
            self._reused = self._runtime.get("allocate", self._reserved_size + PAGE)
            self._mirror = self._runtime.get("allocate_pinned", self._reserved_size, 0)
        self._use(self._reused)

    def allocate(self, size: int) -> None:
        self._fresh = self._runtime.get("allocate", size + PAGE)
        self._use(self._fresh)

    def release(self) -> None:
        self._runtime.call("free", self._fresh)

    def upload(self, offset: int, size: int, stream: str) -> None:
        target = self.variables["memory"].value + offset
        self._runtime.call("upload", target, self._mirror + offset, size, self._handle(stream))

    def download(self, offset: int, size: int, stream: str) -> None:
        source = self.variables["memory"].value + offset
        self._runtime.call("download", self._mirror + offset, source, size, self._handle(stream))

    def upload_id(self) -> None:
        self._copy_id("upload", self._device.scratch, ctypes.addressof(self.variables["id"]))

    def download_id(self) -> None:
        self._copy_id("download", ctypes.addressof(self.variables["id"]), self._device.scratch)

    def wait_for(self, stream: str) -> None:
        self._backend.wait_for(self._handle(stream))

    def begin_graph(self) -> None:
        self._runtime.call("begin_capture", self._device.stream, CAPTURE_THREAD_LOCAL)

    def end_graph(self) -> None:
        self._runtime.call("end_capture", self._device.stream, byref(self._graph))
        self._graph_instance = self._runtime.get("instantiate", self._graph, 0)

    def launch_graph(self) -> None:
        self._runtime.call("launch_graph", self._graph_instance, self._device.stream)

    def destroy_graph(self) -> None:
        self._runtime.call("destroy_instance", self._graph_instance)
        self._runtime.call("destroy_graph", self._graph)

    def _use(self, address: int) -> None:
        self.variables["memory"].value = -(-address // PAGE) * PAGE

    def _handle(self, stream: str) -> int:
        return int(self.variables[stream].value)

    def _copy_id(self, way: str, target: int, source: int) -> None:
        self._runtime.call(way, target, source, nccl.UNIQUE_ID_BYTES, self._device.stream)
        self._runtime.call("synchronize", self._device.stream)
