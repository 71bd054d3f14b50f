"""What the measurements need from a library."""

from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ringcheck.model.bench import engine
from ringcheck.model.bench.collectives import Shape

Array = NDArray[Any]
Bytes = NDArray[np.uint8]

# A library call with its arguments in place. It returns an error code, or nothing.
Call = Callable[[], int | None]

MAX_READ_BYTES = 16 << 20


class EngineError(Exception):
    """The library or the device refused; the message says it all."""

    step: int | None = None  # of the program that was running


class Memory(Protocol):
    """The memory of one rank's buffers. Offsets and sizes are in bytes."""

    def write(self, offset: int, data: Bytes) -> None: ...

    def copy(self, target: int, source: int, size: int) -> None: ...

    def read(self, offset: int, size: int) -> Bytes:
        """At most `MAX_READ_BYTES`, valid until the next read."""


@dataclass(frozen=True)
class Buffers:
    """Where one rank's input and output lie in its memory."""

    input: int
    output: int


class Backend(Protocol):
    ranks: Sequence[int]  # of this process
    rotates_buffers: bool  # whether timed calls move through memory, to keep caches cold
    # Collectives that, in place, have no defined result; that leave it at the buffer's start.
    in_place_undefined: Container[str]
    in_place_from_start: Container[str]

    def describe(self) -> engine.Loaded: ...

    def connect(self, unique_id: bytes | None) -> engine.Connected: ...

    def allocate(self, size: int) -> Sequence[Memory]:
        """One memory for each of `ranks`."""

    def bind(
        self, operation: engine.Operation, shape: Shape, buffers: Sequence[Buffers], in_place: bool
    ) -> list[Call]:
        """The calls that make up one collective on all of `ranks`."""

    def issue(self, calls: Iterable[Call]) -> None: ...

    def wait(self) -> None:
        """Returns when all that was issued or written has completed."""

    def capture(self, calls: Iterable[Call]) -> AbstractContextManager[list[Call]]:
        """Records the calls as a graph, and gives the calls that replay it."""

    def barrier(self) -> None: ...

    def close(self) -> None: ...
