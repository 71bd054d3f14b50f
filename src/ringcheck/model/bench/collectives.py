"""The collectives, with the sizes and bandwidth formulas of nccl-tests."""

from collections.abc import Callable
from dataclasses import dataclass

from ringcheck.model.errors import UsageError, unknown_name

_BLOCK_ALIGNMENT = 16  # bytes; nccl-tests rounds each rank's block down to this


@dataclass(frozen=True)
class Shape:
    """Element counts of one call."""

    block: int  # the call's `count` argument
    send: int
    receive: int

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

    @property
    def synchronises(self) -> bool:
        """Whether no rank can finish it before every rank has begun it."""
        return (self.reduces or self.splits_output) and not self.to_root

    def shape(self, size: int, itemsize: int, ranks: int) -> Shape:
        block = size // itemsize
        if self.splits_input or self.splits_output:
            block //= ranks
            block -= block % (_BLOCK_ALIGNMENT // itemsize)
        return Shape(
            block=block,
            send=block * (ranks if self.splits_input else 1),
            receive=block * (ranks if self.splits_output else 1),
        )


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

OPS = ("sum", "prod", "min", "max", "avg")
NO_OP = "none"  # what nccl-tests prints for a collective that does not reduce

_BY_LETTERS = {name.replace("_", ""): collective for name, collective in COLLECTIVES.items()}


def match_collective(name: str) -> Collective | None:
    """Knows `all_reduce` also as `AllReduce`, `all-reduce` and `all_reduce_perf`."""
    letters = name.strip().lower().replace("_", "").replace("-", "")
    return _BY_LETTERS.get(letters.removesuffix("perf"))


def parse_collective(name: str) -> str:
    collective = match_collective(name)
    if collective is None:
        raise UsageError(unknown_name("collective", name, COLLECTIVES))
    return collective.name


def parse_op(name: str) -> str:
    op = name.strip().lower()
    if op not in OPS:
        raise UsageError(unknown_name("operation", name, OPS))
    return op
