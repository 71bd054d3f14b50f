"""Fills stretches of a rank's memory with patterns, and compares them, from the host."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ringcheck.ranks.engine.patterns import PERIOD, Array, Pattern

Bytes = NDArray[np.uint8]

MAX_READ_BYTES = 16 << 20


class Memory(Protocol):
    def write(self, address: int, data: Bytes) -> None: ...

    def copy(self, target: int, source: int, size: int) -> None: ...

    def read(self, address: int, size: int) -> Bytes:
        """Returns at most `MAX_READ_BYTES`, which are valid until the next read."""


class Segment(NamedTuple):
    """Elements that hold a pattern from its element `start` on."""

    address: int
    length: int  # in elements
    pattern: Pattern
    start: int


class Wrong(NamedTuple):
    """The elements of a segment that differ from its pattern."""

    elements: int
    first: int
    got: np.unsignedinteger  # at `first`


class Inspector:
    """Works on any memory. All segments of one request have elements of the same size."""

    # Of the timed calls' buffers at one size. Reading more would take longer than the calls.
    max_checked_bytes = 64 << 20

    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def fill(self, segments: Sequence[Segment], *, inverted: bool = False) -> None:
        """Writes one period, then doubles it in place, so that little crosses the bus."""
        for address, length, pattern, start in (each for each in segments if each.length):
            period = pattern.window(start, length)
            self._memory.write(address, (~period if inverted else period).view(np.uint8))
            done, size = period.nbytes, length * period.itemsize
            while done < size:
                self._memory.copy(address + done, address, min(done, size - done))
                done *= 2

    def compare(self, segments: Sequence[Segment]) -> Iterator[tuple[int, Wrong]]:
        """Yields the index of each segment that is not as it should be, in order."""
        for index, segment in enumerate(segments):
            if wrong := self.examine(segment):
                yield index, wrong

    def examine(self, segment: Segment) -> Wrong | None:
        elements, first = 0, None
        for done, got in self._read(segment):
            differs = segment.pattern.differs(got, segment.start)
            if count := int(np.count_nonzero(differs)):
                elements += count
                index = int(differs.argmax())
                first = first or (done + index, got.flat[index])
        return first and Wrong(elements, *first)

    def _read(self, segment: Segment) -> Iterator[tuple[int, Array]]:
        """Yields the segment in rows of a period, each with the count of elements before it."""
        bits = segment.pattern.bits.dtype
        most = MAX_READ_BYTES // bits.itemsize // PERIOD * PERIOD
        for done in range(0, segment.length, most):
            count = min(most, segment.length - done)
            address = segment.address + done * bits.itemsize
            elements = self._memory.read(address, count * bits.itemsize).view(bits)
            if whole := count - count % PERIOD:
                yield done, elements[:whole].reshape(-1, PERIOD)
            yield done + whole, elements[whole:]
