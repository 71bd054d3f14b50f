"""The collectives, with the sizes and bandwidth formulas of nccl-tests."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

from ringcheck.model.errors import UsageError, unknown_name

_BLOCK_ALIGNMENT = 16  # bytes; nccl-tests rounds each rank's block down to this


@dataclass(frozen=True)
class Shape:
    """Element counts of one call."""

    block: int  # the call's `count` argument
    send: int
    receive: int
    # The offset and count of the block for the rank that many places on, in input and output alike.
    uneven_blocks: tuple[tuple[int, int], ...] = ()

    @property
    def span(self) -> int:
        """The larger buffer, which is what a table calls the size."""
        return max(self.send, self.receive)


@dataclass(frozen=True)
class Collective:
    name: str
    bus_factor: Callable[[int], float]  # bus over algorithm bandwidth, by rank count
    reduces: bool = False
    splits_input: bool = False  # the input holds one block for each rank
    splits_output: bool = False  # the output holds one block from each rank
    from_root: bool = False  # only the root has an input
    to_root: bool = False  # only the root has an output
    is_uneven: bool = False  # a rank sends more to a peer the further on that is

    @property
    def has_root(self) -> bool:
        return self.from_root or self.to_root

    @property
    def synchronises(self) -> bool:
        """Whether no rank can finish it before every rank has begun it."""
        return (self.reduces or self.splits_output) and not self.to_root

    def shape(self, size: int, itemsize: int, ranks: int) -> Shape:
        block = size // itemsize
        if self.splits_input or self.splits_output:
            block //= ranks
            block -= block % (_BLOCK_ALIGNMENT // itemsize)
        if self.is_uneven:
            return _uneven_shape(block, _BLOCK_ALIGNMENT // itemsize, ranks)
        return Shape(
            block=block,
            send=block * (ranks if self.splits_input else 1),
            receive=block * (ranks if self.splits_output else 1),
        )


def _uneven_shape(block: int, unit: int, ranks: int) -> Shape:
    """Shares the elements out by distance, as nccl-tests' alltoallv does by default."""
    weights = range(ranks) if ranks > 1 else [1]
    total_weight = sum(weights)
    counts = [block * ranks * weight // total_weight // unit * unit for weight in weights]
    *offsets, total = accumulate(counts, initial=0)
    return Shape(block, total, total, tuple(zip(offsets, counts, strict=True)))


def _others(ranks: int) -> float:
    return (ranks - 1) / ranks


def _whole(_ranks: int) -> float:
    return 1.0


COLLECTIVES = {
    collective.name: collective
    for collective in (
        Collective("all_reduce", lambda ranks: 2 * _others(ranks), reduces=True),
        Collective("all_gather", _others, splits_output=True),
        Collective("reduce_scatter", _others, reduces=True, splits_input=True),
        Collective("broadcast", _whole, from_root=True),
        Collective("reduce", _whole, reduces=True, to_root=True),
        Collective("alltoall", _others, splits_input=True, splits_output=True),
        Collective("gather", _others, splits_output=True, to_root=True),
        Collective("scatter", _others, splits_input=True, from_root=True),
        Collective("sendrecv", _whole),
    )
}
# `all` leaves it out, since few builds of nccl-tests have it.
ALLTOALLV = Collective("alltoallv", _others, splits_input=True, splits_output=True, is_uneven=True)
BUILT_IN = {**COLLECTIVES, ALLTOALLV.name: ALLTOALLV}

OPS = ("sum", "prod", "min", "max", "avg")
NO_OP = "none"  # what nccl-tests prints for a collective that does not reduce

_BY_LETTERS = {name.replace("_", ""): collective for name, collective in COLLECTIVES.items()}


def match_collective(name: str) -> Collective | None:
    """Knows `all_reduce` also as `AllReduce`, `all-reduce` and `all_reduce_perf`."""
    letters = name.strip().lower().replace("_", "").replace("-", "")
    return _BY_LETTERS.get(letters.removesuffix("perf"))


def parse_collective(name: str) -> str:
    collective = match_collective(name) or BUILT_IN.get(name.strip().lower())
    if collective is None:
        raise UsageError(unknown_name("collective", name, BUILT_IN))
    return collective.name


def parse_op(name: str) -> str:
    op = name.strip().lower()
    if op not in OPS:
        raise UsageError(unknown_name("operation", name, OPS))
    return op
