"""Fills one rank's buffers before some calls, and checks them afterwards."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ringcheck.model.bench.dtypes import DTYPES
from ringcheck.model.bench.engine import CheckedCall, Mismatch, Place
from ringcheck.ranks.engine import patterns
from ringcheck.ranks.engine.backend import Buffers, Work
from ringcheck.ranks.engine.segments import Inspector, Segment, Wrong

GUARD_BYTES = 256  # before and after the buffers; a call must leave them alone

# How far along the pattern the data of the next rank, of the next window and of a guard begins.
_RANK_STEP, _WINDOW_STEP, _GUARD_STEP = 4099, 613, 30011


class _Part(NamedTuple):
    place: Place
    window: int
    origin: int  # the address of the buffer that it lies in or beside
    segment: Segment


class Trial:
    """Calls on one rank, each in a window of memory of its own."""

    def __init__(
        self,
        work: Work,
        rank: int,
        ranks: int,
        inspector: Inspector,
        windows: Sequence[Buffers],
        checked: int,
        phase: int,
    ) -> None:
        """The last `checked` windows get data. With another `phase`, stale data cannot pass."""
        self._work, self._rank, self._ranks, self._inspector = work, rank, ranks, inspector
        self._collective, self._dtype = work.operation.traits, work.operation.dtype
        self._itemsize = DTYPES[self._dtype].itemsize
        self._outputs: list[_Part] = []
        self._inputs: list[_Part] = []
        for number, at in list(enumerate(windows))[-checked:]:
            start = phase + number * _WINDOW_STEP
            self._outputs += (
                _Part("output", number, at.output, s) for s in self._results(at, start)
            )
            self._inputs += (_Part("input", number, at.input, s) for s in self._shares(at, start))
        self._guards = list(self._guards_around(windows, phase))

    def prepare(self) -> None:
        """Makes every output element wrong, then writes the input, which may overlap it."""
        self._inspector.fill([part.segment for part in self._outputs], inverted=True)
        self._inspector.fill([part.segment for part in (*self._inputs, *self._guards)])

    def verify(self, call: CheckedCall) -> Mismatch | None:
        """Describes the first call that did harm."""
        parts = [*self._outputs, *([] if self._work.in_place else self._inputs), *self._guards]
        parts.sort(key=lambda part: part.window)
        found: list[tuple[_Part, Wrong]] = []
        for index, wrong in self._inspector.compare([part.segment for part in parts]):
            if found and parts[index].window != found[0][0].window:
                break
            found.append((parts[index], wrong))
        if not found:
            return None
        return self._describe(call, sum(wrong.elements for _, wrong in found), *found[0])

    def _shares(self, at: Buffers, start: int) -> Iterator[Segment]:
        length, op = self._work.shape.send, self._work.operation.op
        if self._collective.reduces:
            share = patterns.share(self._dtype, op, self._rank, self._ranks)
            yield Segment(at.input, length, share, start)
        elif self._rank == self._work.root or not self._collective.from_root:
            yield self._sent_by(self._rank, at.input, length, start)

    def _results(self, at: Buffers, start: int) -> Iterator[Segment]:
        collective, rank, ranks = self._collective, self._rank, self._ranks
        operation, shape, root, _ = self._work
        if collective.to_root and rank != root:
            return
        if shape.uneven_blocks:
            for distance, (offset, length) in enumerate(shape.uneven_blocks):
                address = at.output + offset * self._itemsize
                yield self._sent_by((rank - distance) % ranks, address, length, start + offset)
            return
        start += rank * shape.block if collective.splits_input else 0
        if collective.reduces:
            result = patterns.reduced(self._dtype, operation.op, ranks)
            yield Segment(at.output, shape.block, result, start)
            return
        only_sender = root if collective.from_root else (rank - 1) % ranks
        for place, sender in enumerate(range(ranks) if collective.splits_output else [only_sender]):
            address = at.output + place * shape.block * self._itemsize
            yield self._sent_by(sender, address, shape.block, start)

    def _sent_by(self, sender: int, address: int, length: int, start: int) -> Segment:
        return Segment(address, length, patterns.payload(self._dtype), start + sender * _RANK_STEP)

    def _guards_around(self, windows: Sequence[Buffers], phase: int) -> Iterator[_Part]:
        shape, first, last = self._work.shape, windows[0], windows[-1]
        buffers: list[tuple[Place, Place, int, int, int]] = [
            ("before_output", "after_output", first.output, last.output, shape.receive),
            ("before_input", "after_input", first.input, last.input, shape.send),
        ]
        if self._work.in_place:  # where the smaller lies inside the larger
            buffers = [("before_output", "after_output", min(first), min(last), shape.span)]
        for before, after, lowest, highest, length in buffers:
            for place, window, origin, address in (
                (before, 0, lowest, lowest - GUARD_BYTES),
                (after, len(windows) - 1, highest, highest + length * self._itemsize),
            ):
                phase += _GUARD_STEP
                guard = self._sent_by(self._rank, address, GUARD_BYTES // self._itemsize, phase)
                yield _Part(place, window, origin, guard)

    def _describe(self, call: CheckedCall, elements: int, part: _Part, wrong: Wrong) -> Mismatch:
        segment, shape = part.segment, self._work.shape
        expected = segment.pattern.window(segment.start + wrong.first, 1)[0]
        return Mismatch(
            rank=self._rank,
            call=call,
            place=part.place,
            wrong=elements,
            index=(segment.address - part.origin) // self._itemsize + wrong.first,
            length=shape.send if part.place.endswith("input") else shape.receive,
            got=self._show(wrong.got),
            expected=self._show(expected),
            unwritten=bool(wrong.got == ~expected),
        )

    def _show(self, bits: np.unsignedinteger) -> str:
        if not self._collective.reduces:
            return f"{int(bits):#0{2 + 2 * self._itemsize}x}"
        return str(np.array(bits).view(patterns.numpy_type(self._dtype)).item())
