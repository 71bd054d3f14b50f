"""A program is a small value that says all about a sequence of calls, so it can be replayed.

Each field's default is its plainest choice. What a shrunk program still sets is thus what it takes
to show the fault.
"""

from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from ringcheck.model.check.calls import COLLECTIVES, OPS, TYPES

FORMAT = 1  # of a saved program

# Data repeats after a prime number of elements, so that a misplaced block cannot line up with it.
MAX_PERIOD = 1021
MAX_STREAMS = 3
MAX_OFFSET = 255

Values = Literal["plain", "negative", "fractions", "precise", "extreme"]
Spacing = Literal["packed", "gaps", "reversed"]
Mode = Literal["plain", "group", "non_blocking", "persistent", "graph"]
Completion = Literal["wait", "wait_all", "test"]
Memory = Literal["reused", "fresh", "registered", "window"]
Origin = Literal["duplicate", "split", "new"]

_Whole = Annotated[int, Meta(ge=0, le=1 << 40)]
_Positive = Annotated[int, Meta(ge=1, le=1 << 30)]
_Offset = Annotated[int, Meta(ge=0, le=MAX_OFFSET)]


class _Part(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Call(_Part, frozen=True, kw_only=True):
    collective: str = "all_reduce"
    dtype: str = "float"
    op: str = "sum"
    count: _Whole  # elements in a block, or in the largest one where they are uneven
    root: _Whole = 0  # wraps around in a communicator that has fewer ranks
    communicator: _Whole = 0  # 0 is the world; the program's own count from 1
    in_place: bool = False
    input_offset: _Offset = 0  # in elements from the start of a page
    output_offset: _Offset = 0
    uneven: _Whole = 0  # the seed of the blocks' counts; 0 makes them equal
    spacing: Spacing = "packed"
    stream: Annotated[int, Meta(ge=0, lt=MAX_STREAMS)] = 0
    large_count_api: bool = False  # MPI 4's functions whose names end in _c
    values: Values = "plain"
    # The data is `period` columns, from `phase` on, of the table that `seed` draws.
    seed: _Whole = 0
    phase: Annotated[int, Meta(ge=0, lt=MAX_PERIOD)] = 0
    period: Annotated[int, Meta(ge=1, le=MAX_PERIOD)] = MAX_PERIOD


class Step(_Part, frozen=True, kw_only=True):
    """Calls that are issued one after the other, then waited for and checked."""

    calls: tuple[Call, ...]
    mode: Mode = "plain"
    completion: Completion = "wait"
    memory: Memory = "reused"
    repeats: _Positive = 1  # with other data in the same buffers


class Communicator(_Part, frozen=True, kw_only=True):
    # The world's ranks in their new order. Several groups make the same calls side by side.
    groups: tuple[tuple[_Whole, ...], ...]
    origin: Origin = "duplicate"
    aborted: bool = False  # at its end, rather than destroyed

    @property
    def size(self) -> int:
        return max(map(len, self.groups))

    @property
    def is_reordered(self) -> bool:
        return any(list(group) != sorted(group) for group in self.groups)


class Program(_Part, frozen=True, kw_only=True):
    ranks: Annotated[int, Meta(ge=1, le=1 << 16)]
    communicators: tuple[Communicator, ...] = ()
    steps: tuple[Step, ...] = ()
    rounds: _Positive = 1  # of all steps, with the same data
    renews_communicators: bool = False  # in every round

    def communicator(self, index: int) -> Communicator:
        if index:
            return self.communicators[index - 1]
        return Communicator(groups=(tuple(range(self.ranks)),))

    def size(self, communicator: int) -> int:
        return self.communicators[communicator - 1].size if communicator else self.ranks

    def is_alone(self, communicator: int) -> bool:
        """Returns whether the communicator keeps every rank apart from the program's others."""
        return self.size(communicator) == 1 < self.ranks

    @property
    def largest_step_bytes(self) -> int:
        sizes = (sum(Site(self, step, call).bytes for call in step.calls) for step in self.steps)
        return max(sizes, default=0)

    def sites(self) -> Iterator["Site"]:
        for step in self.steps:
            for call in step.calls:
                yield Site(self, step, call)


class Site(NamedTuple):
    """A call with its surroundings."""

    program: Program
    step: Step
    call: Call

    @property
    def communicator(self) -> Communicator | None:
        """None stands for the world."""
        return self.program.communicator(self.call.communicator) if self.call.communicator else None

    @property
    def elements(self) -> int:
        """The length of the call's larger buffer."""
        splits = COLLECTIVES[self.call.collective].splits
        return self.call.count * (self.program.size(self.call.communicator) if splits else 1)

    @property
    def bytes(self) -> int:
        return self.elements * TYPES[self.call.dtype].size


class SavedProgram(Struct, frozen=True, kw_only=True):
    """What `check --replay` reads."""

    format: int
    on_gpu: bool  # for NCCL and RCCL alike, or for MPI
    program: Program
    leaks: bool = False  # whether the fault is growth, which takes many rounds to see

    def __post_init__(self) -> None:
        """Refuses what could not even be described. The library's `Offer` judges the rest."""
        program = self.program
        if not (program.communicators or any(program.sites())):
            raise ValueError("it makes no call")
        if not all(step.calls for step in program.steps):
            raise ValueError("a step has no call")
        if not all(each.groups and all(each.groups) for each in program.communicators):
            raise ValueError("a communicator has an empty group")
        for _, _, call in program.sites():
            for name, known in (
                (call.collective, COLLECTIVES),
                (call.dtype, TYPES),
                (call.op, OPS),
            ):
                if name not in known:
                    raise ValueError(f"{name!r} is unknown")
            if call.communicator > len(program.communicators):
                raise ValueError("a call names a communicator that is not there")
