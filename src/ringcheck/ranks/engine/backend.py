"""What the measurements need from a library."""

from collections.abc import Container, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from ringcheck.model.bench import engine
from ringcheck.model.bench.benchmarks import BufferKind
from ringcheck.model.bench.collectives import Shape
from ringcheck.ranks.engine.calls import Call
from ringcheck.ranks.engine.segments import Inspector


class EngineError(Exception):
    """The library or the device refused; the message says it all."""

    step: int | None = None  # of the program that was running


class LackError(Exception):
    """The library cannot do what was asked for, which is no fault of it."""


class Work(NamedTuple):
    """One collective, but for the place of its buffers."""

    operation: engine.Operation
    shape: Shape
    root: int
    in_place: bool


class Buffers(NamedTuple):
    """The addresses of one rank's input and output."""

    input: int
    output: int


class Allocation(NamedTuple):
    address: int
    inspector: Inspector


class Backend(Protocol):
    ranks: Sequence[int]  # of this process
    # Collectives that, in place, have no defined result; that leave it at the buffer's start.
    in_place_undefined: Container[str]
    in_place_from_start: Container[str]
    has_own_barrier: bool  # and not one that is made of a collective, which settings may rule out

    def describe(self) -> engine.Loaded: ...

    def connect(self, unique_id: bytes | None) -> engine.Connected: ...

    def allocate(self, size: int, kind: BufferKind | None) -> Sequence[Allocation]:
        """Returns one for each of `ranks`, or raises `LackError`."""

    def max_windows(self, size: int) -> int:
        """Returns how many places in memory the timed calls of this size may take in turn."""

    def bind(self, work: Work, buffers: Sequence[Buffers]) -> list[Call]:
        """Returns the calls that make up one collective on all of `ranks`."""

    def completion(self) -> list[Call]:
        """Returns the calls that wait for all that was issued or written."""

    def while_waiting(self) -> None:
        """Raises if what is in flight has failed."""

    def capture(self, calls: Sequence[Call]) -> AbstractContextManager[list[Call]]:
        """Records the calls as a graph, and gives the calls that replay it."""

    def barrier(self) -> list[Call]: ...

    def close(self) -> None: ...
