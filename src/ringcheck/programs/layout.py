"""One rank's memory for a step: its buffers, the guards around them, and what each must hold."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from ringcheck.model.check.calls import COLLECTIVES, TYPES
from ringcheck.model.check.messages import Role
from ringcheck.model.check.program import Call, Program, Step
from ringcheck.programs import values
from ringcheck.programs.blocks import MAX_GAP, Block, blocks_of

PAGE = 4096
GUARD = 256
_BLOCK_STRIDE = 211  # how far the data for one peer is ahead of that for the one before


class Data(NamedTuple):
    """Elements that repeat after the call's period, from `start` on."""

    call: Call
    table: values.Table
    row: int  # the rank that puts it in, or the number of ranks that are reduced
    is_result: bool
    start: int

    def one_period(self, repeat: int = 0) -> values.Row:
        """Returns the first elements. Each repeat of a step begins one further on."""
        size, period = TYPES[self.call.dtype].size, self.call.period
        first, turn = self.call.phase * size, (self.start + repeat) % period * size

        def cut(row: bytes) -> bytes:
            columns = (row[first:] + row[:first])[: period * size]
            return columns[turn:] + columns[:turn]

        low, high = (values.result if self.is_result else values.contribution)(self.table, self.row)
        return values.Row(cut(low), high and cut(high))


class Span(NamedTuple):
    """A stretch of memory. Before the call, an output holds the opposite of every right bit."""

    role: Role | Literal["consumed"]  # an input that the call may write over
    offset: int  # in bytes
    size: int
    content: Data | int  # or one byte throughout
    peer: int | None = None


class Placed(NamedTuple):
    """One rank's part in a call. Offsets are in bytes from the start of the step's memory."""

    call: Call
    number: int  # within the step
    size: int  # of the communicator
    rank: int  # in it
    input: int
    output: int
    in_place: bool
    sends: list[Block]
    receives: list[Block]
    spans: list[Span]  # in the order in which they are filled

    @property
    def root(self) -> int:
        return self.call.root % self.size

    @property
    def extent(self) -> tuple[int, int]:
        """The offset and size of all its spans together."""
        start = min(span.offset for span in self.spans)
        return start, max(span.offset + span.size for span in self.spans) - start


class Layout(NamedTuple):
    size: int  # of the step's memory, which like the buffers' places is the same on all ranks
    calls: list[Placed | None]  # None where the rank is not in the communicator


class Conventions(NamedTuple):
    """How libraries differ in their use of buffers."""

    broadcast_has_one_buffer: bool
    reduce_scatter_in_place_at_start: bool


def lay_out(program: Program, step: Step, world_rank: int, conventions: Conventions) -> Layout:
    end = 0
    placed: list[Placed | None] = []
    for number, call in enumerate(step.calls):
        communicator = program.communicator(call.communicator)
        itemsize, size = TYPES[call.dtype].size, communicator.size
        collective, starts = COLLECTIVES[call.collective], []
        for offset, is_split in (
            (call.input_offset, collective.splits_input),
            (call.output_offset, collective.splits if call.in_place else collective.splits_output),
        ):
            starts.append(-(-(end + GUARD) // PAGE) * PAGE + offset * itemsize)
            end = starts[-1] + (call.count + MAX_GAP) * (size if is_split else 1) * itemsize + GUARD
        part = None
        for group_number, group in enumerate(communicator.groups):
            if world_rank in group:
                rank = group.index(world_rank)
                part = _Part(call, len(group), rank, group_number, conventions)
        placed.append(part.place(number, *starts) if part else None)
    return Layout(-(-max(end, 1) // PAGE) * PAGE, placed)


class _Part:
    def __init__(
        self, call: Call, size: int, rank: int, group: int, conventions: Conventions
    ) -> None:
        self._call, self._size, self._rank = call, size, rank
        self._collective = collective = COLLECTIVES[call.collective]
        self._itemsize = TYPES[call.dtype].size
        self._sends, self._receives = blocks_of(call, size, rank)
        op = call.op if collective.reduces else None
        self._table = values.Table(call.dtype, op, call.values, size, call.seed + group)
        self._own_block_first = collective.reduces and conventions.reduce_scatter_in_place_at_start
        if collective.family == "broadcast":
            self._in_place = call.in_place or conventions.broadcast_has_one_buffer
        else:
            rooted = collective.from_root or collective.to_root
            self._in_place = call.in_place and not (rooted and rank != call.root % size)

    def place(self, number: int, input: int, output: int) -> Placed:
        call, sends, receives = self._call, self._sends, self._receives
        # Guards differ by buffer and by rank, so that copying one over another shows.
        input_guard, output_guard = 0x11 + 2 * (self._rank % 32), 0xA0 + self._rank % 64
        if self._collective.family == "barrier":
            late = self._size > 1 and self._rank == call.root % self._size
            spans = [Span("barrier" if late else "unused_output", output, 4, 0)]
        elif self._in_place:
            input, output, spans = self._share_one_buffer(output, output_guard)
        else:
            spans = [
                *self._outputs(output),
                *self._inputs(input),
                *self._guards("input", input, sends, input_guard),
            ]
            if receives or call.collective != "exscan":  # whose first rank may get anything
                spans += self._guards("output", output, receives, output_guard)
        place = (self._size, self._rank, input, output, self._in_place)
        return Placed(call, number, *place, sends, receives, spans)

    def _share_one_buffer(self, start: int, guard: int) -> tuple[int, int, list[Span]]:
        """The smaller of input and output is the rank's own block of the larger."""
        collective, input, output = self._collective, start, start
        larger = self._sends if collective.splits_input else self._receives or self._sends
        if collective.splits_input != collective.splits_output:
            own = larger[self._rank].at * self._itemsize
            input += own if collective.splits_output else 0
            output += own if collective.splits_input and not self._own_block_first else 0
        inputs = list(self._inputs(input))
        if not collective.from_root:
            inputs = [span._replace(role="consumed") for span in inputs]
        guards = self._guards("output", start, larger, guard)
        return input, output, [*self._outputs(output), *inputs, *guards]

    def _inputs(self, start: int) -> Iterator[Span]:
        for block in self._sends:
            data = self._data(self._rank, False, block.peer)
            yield self._span("input", start, block, data, self._collective.splits_input)

    def _outputs(self, start: int) -> Iterator[Span]:
        collective, rank = self._collective, self._rank
        reduced = {"scan": rank + 1, "exscan": rank}.get(self._call.collective, self._size)
        for block in self._receives:
            data = self._data(
                reduced if collective.reduces else block.peer, collective.reduces, rank
            )
            yield self._span("output", start, block, data, collective.splits_output)

    def _data(self, row: int, is_result: bool, target: int) -> Data:
        start = target * _BLOCK_STRIDE if self._collective.splits_input else 0
        return Data(self._call, self._table, row, is_result, start)

    def _span(self, role: Role, start: int, block: Block, data: Data, is_split: bool) -> Span:
        offset, size = start + block.at * self._itemsize, block.length * self._itemsize
        return Span(role, offset, size, data, block.peer if is_split else None)

    def _guards(
        self, buffer: Literal["input", "output"], start: int, blocks: list[Block], byte: int
    ) -> Iterator[Span]:
        is_input, end = buffer == "input", start
        yield Span("before_input" if is_input else "before_output", start - GUARD, GUARD, byte)
        for at, length in sorted(block[1:] for block in blocks):
            if gap := start + at * self._itemsize - end:
                yield Span("between_blocks", end, gap, byte)
            end += gap + length * self._itemsize
        after: Role = "after_input" if is_input else "after_output" if blocks else "unused_output"
        yield Span(after, end, GUARD, byte)
