"""NCCL's interface, which RCCL shares."""

import ctypes
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from dataclasses import dataclass
from functools import lru_cache, partial

from ringcheck.model.bench.collectives import COLLECTIVES
from ringcheck.model.bench.dtypes import DTYPES
from ringcheck.model.bench.engine import ROOT, Operation
from ringcheck.model.bench.engine_traits import OLDEST_NCCL
from ringcheck.ranks.engine.backend import Call, EngineError
from ringcheck.ranks.engine.identity import Function

TYPES = {
    "int8": 0,
    "uint8": 1,
    "int32": 2,
    "uint32": 3,
    "int64": 4,
    "uint64": 5,
    "half": 6,
    "float": 7,
    "double": 8,
    "bfloat16": 9,
    "f8e4m3": 10,
    "f8e5m2": 11,
}
OPS = {"sum": 0, "prod": 1, "max": 2, "min": 3, "avg": 4}
IN_PROGRESS = 7
UNIQUE_ID_BYTES = 128

# The first name that the library has is used. With none, the collective is made of sends.
SYMBOLS = {
    "all_reduce": ("ncclAllReduce",),
    "all_gather": ("ncclAllGather",),
    "reduce_scatter": ("ncclReduceScatter",),
    "broadcast": ("ncclBroadcast",),
    "reduce": ("ncclReduce",),
    "alltoall": ("ncclAlltoAll", "ncclAllToAll"),
    "gather": ("ncclGather",),
    "scatter": ("ncclScatter",),
    "sendrecv": (),
}
_REQUIRED = (
    *("ncclGetVersion", "ncclGetUniqueId", "ncclGetErrorString", "ncclGroupStart", "ncclGroupEnd"),
    *("ncclCommInitRank", "ncclCommCount", "ncclCommGetAsyncError", "ncclCommDestroy"),
    *("ncclAllReduce", "ncclAllGather", "ncclReduceScatter", "ncclBroadcast", "ncclReduce"),
    *("ncclSend", "ncclRecv"),
)


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_ubyte * UNIQUE_ID_BYTES),)


@dataclass(frozen=True)
class Endpoint:
    """One rank of a communicator."""

    rank: int
    ranks: int
    communicator: int
    stream: int


class Nccl:
    def __init__(self, path: str, title: str) -> None:
        try:
            self.library = ctypes.CDLL(path)
        except OSError as error:
            raise EngineError(f"cannot load {path}: {error}") from None
        if lacking := [symbol for symbol in _REQUIRED if not hasattr(self.library, symbol)]:
            raise EngineError(f"{path} is not {title}: it lacks {lacking[0]}")
        self._harmless = ""
        code = c_int()
        self.call("ncclGetVersion", byref(code))
        major, rest = divmod(code.value, 10000 if code.value >= 10000 else 1000)
        self.version = (major, *divmod(rest, 100))
        self.title = f"{title} {'.'.join(map(str, self.version))}"
        if self.version < OLDEST_NCCL:
            raise EngineError(f"{path} is {self.title}; the engine needs 2.10 or newer")

    def call(self, symbol: str, *arguments: object) -> None:
        if status := getattr(self.library, symbol)(*arguments):
            raise self.error(symbol, status)

    def error(self, doing: str, status: int) -> EngineError:
        last = self._text("ncclGetLastError", None)
        texts = [self._text("ncclGetErrorString", status), "" if last == self._harmless else last]
        return EngineError(f"{doing} failed: {': '.join(filter(None, texts))}")

    def forget_warnings(self) -> None:
        """NCCL keeps its latest warning as the last error, though it may have done no harm."""
        self._harmless = self._text("ncclGetLastError", None)

    def function(self, collective: str) -> Function:
        """The function that does the collective's work."""
        names = [name for name in SYMBOLS[collective] if hasattr(self.library, name)]
        return getattr(self.library, names[0] if names else "ncclSend")

    def grouped(self, calls: list[Call]) -> list[Call]:
        if len(calls) == 1:
            return calls
        return [self.library.ncclGroupStart, *calls, self.library.ncclGroupEnd]

    def bind(
        self, operation: Operation, count: int, source: int, target: int, endpoint: Endpoint
    ) -> list[Call]:
        """One rank's calls. Their arguments are converted here, outside the timed loop."""
        function = self.function(operation.collective)
        counted = (c_size_t.from_param(count), TYPES[operation.dtype])
        last = (_pointer(endpoint.communicator), _pointer(endpoint.stream))
        if function is not self.library.ncclSend:
            collective = COLLECTIVES[operation.collective]
            op = [OPS[operation.op]] if collective.reduces else []
            root = [ROOT] if collective.from_root or collective.to_root else []
            return [
                partial(function, _pointer(source), _pointer(target), *counted, *op, *root, *last)
            ]
        block = count * DTYPES[operation.dtype].itemsize
        sends, receives = _peers(operation.collective, endpoint)
        return [
            partial(transfer, _pointer(base + place * block), *counted, peer, *last)
            for transfer, base, peers in (
                (function, source, sends),
                (self.library.ncclRecv, target, receives),
            )
            for place, peer in enumerate(peers)
        ]

    def _text(self, symbol: str, argument: int | None) -> str:
        if not hasattr(self.library, symbol):
            return ""
        function = getattr(self.library, symbol)
        function.restype = c_char_p
        return " ".join((function(argument) or b"").decode(errors="replace").split())


def _peers(name: str, endpoint: Endpoint) -> tuple[list[int], list[int]]:
    """To whom a rank sends its blocks, and from whom it receives them, in block order."""
    rank, ranks = endpoint.rank, endpoint.ranks
    everyone = list(range(ranks))
    as_root = everyone if rank == ROOT else []
    return {
        "alltoall": (everyone, everyone),
        "gather": ([ROOT], as_root),
        "scatter": (as_root, [ROOT]),
        "sendrecv": ([(rank + 1) % ranks], [(rank - 1) % ranks]),
    }[name]


@lru_cache(maxsize=4096)  # fewer objects for the timed loop to pull into the cache
def _pointer(address: int) -> object:
    return c_void_p.from_param(address)
