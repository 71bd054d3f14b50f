"""NCCL's interface, which RCCL shares."""

import ctypes
from ctypes import byref, c_char_p, c_int
from dataclasses import dataclass

from ringcheck.model.bench.dtypes import DTYPES
from ringcheck.model.bench.engine_traits import OLDEST_NCCL
from ringcheck.ranks.engine.backend import Buffers, EngineError, Work
from ringcheck.ranks.engine.calls import Call, CFunction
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
WINDOW_SYMMETRIC = 1

_Block = tuple[int, int, int]  # the peer, and the offset and count in elements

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
    "alltoallv": (),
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
        self._listed: dict[str, CFunction] = {}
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
        return [self._for_lists("ncclGroupStart")(), *calls, self._for_lists("ncclGroupEnd")()]

    def bind(self, work: Work, at: Buffers, endpoint: Endpoint) -> list[Call]:
        """Returns one rank's calls."""
        operation, collective = work.operation, work.operation.traits
        dtype, last = TYPES[operation.dtype], (endpoint.communicator, endpoint.stream)
        function = self._for_lists(self.function(operation.collective).__name__)
        if function.name != "ncclSend":
            op = [OPS[operation.op]] if collective.reduces else []
            root = [work.root] if collective.has_root else []
            return [function(*at, work.shape.block, dtype, *op, *root, *last)]
        itemsize = DTYPES[operation.dtype].itemsize
        sends, receives = _transfers(work, endpoint)
        return [
            transfer(start + offset * itemsize, count, dtype, peer, *last)
            for transfer, start, blocks in (
                (function, at.input, sends),
                (self._for_lists("ncclRecv"), at.output, receives),
            )
            for peer, offset, count in blocks
        ]

    def _for_lists(self, symbol: str) -> CFunction:
        if symbol not in self._listed:
            self._listed[symbol] = CFunction.of(getattr(self.library, symbol), self.error)
        return self._listed[symbol]

    def _text(self, symbol: str, argument: int | None) -> str:
        if not hasattr(self.library, symbol):
            return ""
        function = getattr(self.library, symbol)
        function.restype = c_char_p
        return " ".join((function(argument) or b"").decode(errors="replace").split())


def _transfers(work: Work, endpoint: Endpoint) -> tuple[list[_Block], list[_Block]]:
    """Returns the blocks that a rank sends, and those that it receives."""
    rank, ranks, block = endpoint.rank, endpoint.ranks, work.shape.block
    if uneven := [(distance, at) for distance, at in enumerate(work.shape.uneven_blocks) if at[1]]:
        sends = [((rank + distance) % ranks, *at) for distance, at in uneven]
        return sends, [((rank - distance) % ranks, *at) for distance, at in uneven]
    everyone = [(peer, peer * block, block) for peer in range(ranks)]
    as_root, root = everyone if rank == work.root else [], [(work.root, 0, block)]
    return {
        "gather": (root, as_root),
        "scatter": (as_root, root),
        "sendrecv": ([((rank + 1) % ranks, 0, block)], [((rank - 1) % ranks, 0, block)]),
    }.get(work.operation.collective, (everyone, everyone))
