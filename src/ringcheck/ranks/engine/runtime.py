"""The GPU's own interface: CUDA's driver API or HIP, which have the same shape.

NCCL links CUDA's runtime statically and its wheels bring none, but the driver is always there.
"""

import ctypes
from contextlib import suppress
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import numpy as np

from ringcheck.ranks.engine.backend import EngineError
from ringcheck.ranks.engine.calls import Call, CallList, CFunction
from ringcheck.ranks.engine.segments import MAX_READ_BYTES, Bytes

NO_DEVICE, NOT_READY = 100, 600
STREAM_NON_BLOCKING = 1
CAPTURE_THREAD_LOCAL = 1
CUDA_CAPABILITY_MAJOR = 75
UUID_BYTES = 16

_OUT = POINTER(c_void_p)
# Our name: CUDA's, HIP's, and the argument types.
FUNCTIONS: dict[str, tuple[str, str, tuple[Any, ...]]] = {
    "init": ("cuInit", "hipInit", (c_uint,)),
    "device_count": ("cuDeviceGetCount", "hipGetDeviceCount", (POINTER(c_int),)),
    "device": ("cuDeviceGet", "hipDeviceGet", (POINTER(c_int), c_int)),
    "name": ("cuDeviceGetName", "hipDeviceGetName", (c_char_p, c_int, c_int)),
    "bus_id": ("cuDeviceGetPCIBusId", "hipDeviceGetPCIBusId", (c_char_p, c_int, c_int)),
    "uuid": ("cuDeviceGetUuid_v2", "hipDeviceGetUuid", (c_char_p, c_int)),  # _v2 knows of MIG
    "memory_info": ("cuMemGetInfo_v2", "hipMemGetInfo", (POINTER(c_size_t), POINTER(c_size_t))),
    "allocate": ("cuMemAlloc_v2", "hipMalloc", (_OUT, c_size_t)),
    "allocate_pinned": ("cuMemHostAlloc", "hipHostMalloc", (_OUT, c_size_t, c_uint)),
    "free": ("cuMemFree_v2", "hipFree", (c_void_p,)),
    "free_pinned": ("cuMemFreeHost", "hipHostFree", (c_void_p,)),
    "upload": (
        "cuMemcpyHtoDAsync_v2",
        "hipMemcpyHtoDAsync",
        (c_void_p, c_void_p, c_size_t, c_void_p),
    ),
    "download": (
        "cuMemcpyDtoHAsync_v2",
        "hipMemcpyDtoHAsync",
        (c_void_p, c_void_p, c_size_t, c_void_p),
    ),
    "copy": (
        "cuMemcpyDtoDAsync_v2",
        "hipMemcpyDtoDAsync",
        (c_void_p, c_void_p, c_size_t, c_void_p),
    ),
    "create_stream": ("cuStreamCreate", "hipStreamCreateWithFlags", (_OUT, c_uint)),
    "query_stream": ("cuStreamQuery", "hipStreamQuery", (c_void_p,)),
    "synchronize": ("cuStreamSynchronize", "hipStreamSynchronize", (c_void_p,)),
    "begin_capture": ("cuStreamBeginCapture_v2", "hipStreamBeginCapture", (c_void_p, c_int)),
    "end_capture": ("cuStreamEndCapture", "hipStreamEndCapture", (c_void_p, _OUT)),
    "instantiate": (
        "cuGraphInstantiateWithFlags",
        "hipGraphInstantiateWithFlags",
        (_OUT, c_void_p, c_uint64),
    ),
    "launch_graph": ("cuGraphLaunch", "hipGraphLaunch", (c_void_p, c_void_p)),
    "destroy_instance": ("cuGraphExecDestroy", "hipGraphExecDestroy", (c_void_p,)),
    "destroy_graph": ("cuGraphDestroy", "hipGraphDestroy", (c_void_p,)),
    "load_module": ("cuModuleLoadData", "hipModuleLoadData", (_OUT, c_char_p)),
    "find_kernel": ("cuModuleGetFunction", "hipModuleGetFunction", (_OUT, c_void_p, c_char_p)),
    "launch_kernel": (
        "cuLaunchKernel",
        "hipModuleLaunchKernel",
        (c_void_p, *[c_uint] * 7, c_void_p, _OUT, _OUT),
    ),
}


class HostError(EngineError):
    """The host lacks what any build of the library would need."""


class Runtime:
    """`Cuda` and `Hip` supply what differs beyond names."""

    _column: int

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        self._functions: dict[str, Any] = {}
        init = self.function("init")
        if (status := init(0)) == NO_DEVICE:
            raise HostError(f"it sees no GPU: {self.error(init.__name__, status)}")
        self.check(init.__name__, status)

    def function(self, name: str) -> Any:
        if name in self._functions:
            return self._functions[name]
        symbol = str(FUNCTIONS[name][self._column])
        try:
            function = getattr(self._library, symbol)
        except AttributeError:
            raise EngineError(f"the GPU runtime lacks {symbol}; it may be too old") from None
        function.argtypes = FUNCTIONS[name][2]
        return self._functions.setdefault(name, function)

    def for_lists(self, name: str, busy_status: int = 0) -> CFunction:
        return CFunction.of(self.function(name), self.error, busy_status)

    def call(self, name: str, *arguments: object) -> None:
        function = self.function(name)
        self.check(function.__name__, function(*arguments))

    def get(self, name: str, *arguments: object, kind: Any = c_void_p) -> int:
        """Calls a function that gives its result through its first argument."""
        result = kind()
        self.call(name, byref(result), *arguments)
        return int(result.value or 0)

    def check(self, symbol: str, status: int) -> None:
        if status:
            raise self.error(symbol, status)

    def error(self, symbol: str, status: int) -> EngineError:
        return EngineError(f"{symbol} failed: {self._error_text(status)} (error {status})")

    def selection(self, device: int) -> Call:
        """Returns the call that makes the device the current one."""
        raise NotImplementedError

    def capability(self, device: int) -> int | None:
        """CUDA's major compute capability."""
        return None

    def _error_text(self, status: int) -> str:
        raise NotImplementedError


class Cuda(Runtime):
    _column = 0

    def __init__(self, _collectives: ctypes.CDLL) -> None:
        try:
            super().__init__(ctypes.CDLL("libcuda.so.1"))
        except OSError as error:
            raise HostError(f"cannot load NVIDIA's driver: {error}") from None

    def selection(self, device: int) -> Call:
        context = c_void_p()  # the primary one, which NCCL's runtime uses too
        self._call_own("cuDevicePrimaryCtxRetain", byref(context), device)
        return CFunction.of(self._library.cuCtxSetCurrent, self.error)(context.value or 0)

    def capability(self, device: int) -> int:
        major = c_int()
        self._call_own("cuDeviceGetAttribute", byref(major), CUDA_CAPABILITY_MAJOR, device)
        return major.value

    def _call_own(self, symbol: str, *arguments: object) -> None:
        self.check(symbol, getattr(self._library, symbol)(*arguments))

    def _error_text(self, status: int) -> str:
        text = c_char_p()
        self._library.cuGetErrorString(status, byref(text))
        return (text.value or b"unknown error").decode()


class Hip(Runtime):
    """Found through RCCL's own handle, so it is the very runtime that RCCL links to."""

    _column = 1

    def selection(self, device: int) -> Call:
        return CFunction.of(self._library.hipSetDevice, self.error)(device)

    def _error_text(self, status: int) -> str:
        self._library.hipGetErrorString.restype = c_char_p
        return str(self._library.hipGetErrorString(status).decode())


class Device:
    """One rank's view of a GPU: a stream, and memory that is reached through that stream."""

    def __init__(self, runtime: Runtime, ordinal: int) -> None:
        self._runtime = runtime
        self._handle = runtime.get("device", ordinal, kind=c_int)
        self.selection = runtime.selection(self._handle)
        self.select = CallList([self.selection]).run
        self.select()
        self.name, self.bus_id = self._text("name"), self._text("bus_id")
        self.uuid = self._uuid()
        self.capability = runtime.capability(self._handle)
        self.stream = runtime.get("create_stream", STREAM_NON_BLOCKING)
        self.scratch = runtime.get("allocate", 256)  # for the barrier
        self._pinned = runtime.get("allocate_pinned", MAX_READ_BYTES, 0)
        self._staging = np.ctypeslib.as_array(
            (ctypes.c_uint8 * MAX_READ_BYTES).from_address(self._pinned)
        )

    def free_bytes(self) -> int:
        self.select()
        return self._runtime.get("memory_info", byref(c_size_t()), kind=c_size_t)

    def allocate(self, size: int) -> int:
        self.select()
        return self._runtime.get("allocate", size)

    def write(self, address: int, data: Bytes) -> None:
        self._staging[: data.size] = data
        self._transfer("upload", address, self._pinned, data.size)
        self._runtime.call("synchronize", self.stream)

    def copy(self, target: int, source: int, size: int) -> None:
        self._transfer("copy", target, source, size)

    def read(self, address: int, size: int) -> Bytes:
        self._transfer("download", self._pinned, address, size)
        self._runtime.call("synchronize", self.stream)
        return self._staging[:size]

    def _transfer(self, name: str, target: int, source: int, size: int) -> None:
        self.select()
        self._runtime.call(name, target, source, size, self.stream)

    def _uuid(self) -> bytes:
        """Tells apart the partitions of a GPU. It is all zeros where the runtime has none."""
        uuid = ctypes.create_string_buffer(UUID_BYTES)
        with suppress(EngineError):
            self._runtime.call("uuid", uuid, self._handle)
        return uuid.raw

    def _text(self, name: str) -> str:
        text = ctypes.create_string_buffer(256)
        self._runtime.call(name, text, len(text), self._handle)
        return text.value.decode(errors="replace")
