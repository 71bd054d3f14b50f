"""Fills one rank's buffers before a call, and checks them after it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ringcheck.model.bench.collectives import COLLECTIVES, Shape
from ringcheck.model.bench.dtypes import DTYPES
from ringcheck.model.bench.engine import ROOT, Mismatch, Operation
from ringcheck.ranks.engine import patterns
from ringcheck.ranks.engine.backend import MAX_READ_BYTES, Array, Memory
from ringcheck.ranks.engine.patterns import PERIOD, Pattern

GUARD_BYTES = 256  # after the output; a call must leave them alone


@dataclass(frozen=True)
class _Segment:
    """`count` elements at a byte offset, which hold a pattern from `start` on."""

    offset: int
    count: int
    pattern: Pattern
    start: int


@dataclass(frozen=True)
class Trial:
    """One checked call on one rank. Offsets are in bytes."""

    operation: Operation
    shape: Shape
    rank: int
    ranks: int
    memory: Memory
    input: int
    output: int
    guard: int
    phase: int  # differs from call to call, so that stale data cannot pass

    def prepare(self) -> None:
        """Makes every output element wrong, then writes the input, which may overlap it."""
        for segment in self._expected():
            self._fill(segment, inverted=True)
        self._fill(self._guard())
        self.write_input()

    def write_input(self) -> None:
        collective, dtype = COLLECTIVES[self.operation.collective], self.operation.dtype
        if collective.from_root and self.rank != ROOT:
            return
        if collective.reduces:
            pattern = patterns.share(dtype, self.operation.op, self.rank, self.ranks)
        else:
            pattern = patterns.payload(dtype, self.rank)
        self._fill(_Segment(self.input, self.shape.send, pattern, self.phase))

    def verify(self) -> Mismatch | None:
        wrong, first = 0, None
        for segment in (*self._expected(), self._guard()):
            for done, got in self._read(segment):
                differs = segment.pattern.differs(got, segment.start)
                if count := int(np.count_nonzero(differs)):
                    wrong += count
                    index = int(differs.argmax())
                    first = first or (segment, done + index, got.flat[index])
        return first and self._describe(wrong, *first)

    def _expected(self) -> Iterator[_Segment]:
        collective, dtype = COLLECTIVES[self.operation.collective], self.operation.dtype
        if collective.to_root and self.rank != ROOT:
            return
        block = self.shape.block
        start = self.phase + (self.rank * block if collective.splits_input else 0)
        if collective.reduces:
            yield _Segment(
                self.output, block, patterns.reduced(dtype, self.operation.op, self.ranks), start
            )
            return
        previous = (self.rank - 1) % self.ranks
        senders = (
            range(self.ranks)
            if collective.splits_output
            else [ROOT if collective.from_root else previous]
        )
        for place, sender in enumerate(senders):
            offset = self.output + place * block * self._itemsize
            yield _Segment(offset, block, patterns.payload(dtype, sender), start)

    def _guard(self) -> _Segment:
        pattern = patterns.payload(self.operation.dtype, self.ranks + self.rank)
        return _Segment(self.guard, GUARD_BYTES // self._itemsize, pattern, self.phase)

    @property
    def _itemsize(self) -> int:
        return DTYPES[self.operation.dtype].itemsize

    def _fill(self, segment: _Segment, inverted: bool = False) -> None:
        """Writes one period, then doubles it in place: little crosses the bus."""
        if not segment.count:
            return
        period = segment.pattern.window(segment.start, segment.count)
        self.memory.write(segment.offset, (~period if inverted else period).view(np.uint8))
        done, size = period.nbytes, segment.count * self._itemsize
        while done < size:
            self.memory.copy(segment.offset + done, segment.offset, min(done, size - done))
            done *= 2

    def _read(self, segment: _Segment) -> Iterator[tuple[int, Array]]:
        """The segment in pieces of whole periods, each with the count of elements before it."""
        most = MAX_READ_BYTES // self._itemsize // PERIOD * PERIOD
        for done in range(0, segment.count, most):
            count = min(most, segment.count - done)
            data = self.memory.read(segment.offset + done * self._itemsize, count * self._itemsize)
            elements = data.view(f"u{self._itemsize}")
            whole = count - count % PERIOD
            yield done, elements[:whole].reshape(-1, PERIOD)
            yield done + whole, elements[whole:]

    def _describe(
        self, wrong: int, segment: _Segment, index: int, got: np.unsignedinteger
    ) -> Mismatch:
        expected = segment.pattern.window(segment.start + index, 1)[0]
        return Mismatch(
            rank=self.rank,
            wrong=wrong,
            index=(segment.offset - self.output) // self._itemsize + index,
            length=self.shape.receive,
            got=self._show(got),
            expected=self._show(expected),
            unwritten=bool(got == ~expected),
        )

    def _show(self, bits: np.unsignedinteger) -> str:
        if not COLLECTIVES[self.operation.collective].reduces:
            return f"{int(bits):#0{2 + 2 * self._itemsize}x}"
        return str(np.array(bits).view(patterns.numpy_type(self.operation.dtype)).item())
