"""Collects what one invocation printed, and judges whether that is a whole, correct run."""

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from msgspec.structs import replace

from ringcheck.formats.perf.unnamed import PrintedRow, identify
from ringcheck.model.bench.benchmarks import (
    Benchmark,
    BenchmarkVerdict,
    Measurement,
    Row,
    Timing,
    average_busbw,
    were_checked,
)
from ringcheck.model.errors import UsageError
from ringcheck.model.explain.invocations import Invocation
from ringcheck.model.explain.lines import Line
from ringcheck.model.launch.machine import Rank
from ringcheck.model.units import counted, format_size

MAX_ROWS = 500_000  # in a file
MAX_BENCHMARKS = 100_000

_MAX_UNREAD = 20
_Judgement = tuple[BenchmarkVerdict, str | None, Line]


def require_within_limits(rows: int, benchmarks: int) -> None:
    if rows > MAX_ROWS or benchmarks > MAX_BENCHMARKS:
        raise UsageError(
            f"it has more than {MAX_ROWS:,} rows or {MAX_BENCHMARKS:,} benchmarks; split the file"
        )


@dataclass(frozen=True)
class Sweep:
    """The sizes that a run announced."""

    smallest: int
    largest: int
    step: int
    multiplies: bool

    @cached_property
    def count(self) -> int | None:
        if self.smallest > self.largest or self.step < 1 + self.multiplies:
            return None
        if not self.multiplies:
            return (self.largest - self.smallest) // self.step + 1
        count, size = 0, self.smallest
        while 0 < size <= self.largest:
            count, size = count + 1, size * self.step
        return count or None


@dataclass(slots=True, eq=False)
class Draft:
    start: Line
    engine: str = "nccl-tests"
    collective: str | None = None
    library_version: str | None = None
    timing: Timing = field(default_factory=Timing)
    sweep: Sweep | None = None
    reduced_max_bytes: int | None = None
    rank_count: int | None = None
    # With its device's index, which tells GPUs apart where the bus id is cut short.
    ranks: dict[int, tuple[Rank, int]] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    row_lines: list[int] = field(default_factory=list)
    unread: list[Line] = field(default_factory=list)
    devices: tuple[str, ...] = ()  # where the output names GPUs, but no ranks
    first_wrong: Line | None = None
    mismatch: Line | None = None  # a message, apart from the rows, that values were wrong
    deviations: bool = False
    has_footer: bool = True  # whether this format ends with one
    concluded: bool = False  # by a footer that states nothing more
    out_of_bounds: tuple[bool, Line] | None = None  # whether the footer says that values failed
    average: tuple[float | None, Line] | None = None
    failure: tuple[str, Line] | None = None
    gap: tuple[str, Line] | None = None  # something else that keeps it from being whole
    printed_usage: bool = False
    last_line: int | None = None
    # What tells the collective where the output does not name it.
    largest: PrintedRow | None = None
    hints: tuple[set[str], ...] = ()
    in_groups: bool = False  # the ranks were split into several communicators
    _series: dict[tuple[str | None, str | None], tuple[int, Row]] = field(default_factory=dict)

    def add_row(self, row: Row, number: int | None, text: str | None = None) -> Row:
        """Adds a row, and works out its cycle from the rows before it."""
        before, previous = self._series.get((row.dtype, row.op), (0, None))
        if self.sweep and (sizes := self.sweep.count):
            cycle = before // sizes
        elif previous is None:
            cycle = 0
        else:  # sizes that are rounded down to 0 repeat within a cycle
            cycle = previous.cycle + (row.bytes < previous.bytes or row.bytes == previous.bytes > 0)
        row = replace(row, cycle=cycle) if cycle else row
        self._series[row.dtype, row.op] = before + 1, row
        self.rows.append(row)
        if number is not None:
            self.row_lines.append(number)
        if self.first_wrong is None and row.wrong:
            self.first_wrong = Line.quoting(number, text) if number and text else Line(number)
        return row

    def take_rows(self) -> list[tuple[int, Row]]:
        taken = list(zip(self.row_lines, self.rows, strict=True))
        self.rows, self.row_lines, self._series = [], [], {}
        return taken

    def cannot_read(self, line: Line) -> None:
        if len(self.unread) < _MAX_UNREAD:
            self.unread.append(line)

    def fail(self, reason: str, line: Line) -> None:
        self.failure = self.failure or (reason, line)

    def invocation(self) -> Invocation:
        verdict, reason, shown_by = self._wrong() or self._completeness()
        rows = tuple(self.rows)
        if self.deviations and (self.out_of_bounds is None or self.out_of_bounds[0]):
            rows = tuple(map(_unjudged, rows))
        placed = [self.ranks[number] for number in sorted(self.ranks)]
        ranks = [rank for rank, _ in placed]
        devices = tuple(dict.fromkeys(rank.device for rank in ranks if rank.device))
        count = ranks[-1].rank + 1 if ranks else self.rank_count
        collective = self.collective
        if collective is None and self.largest:
            collective = identify(self.largest, None if self.in_groups else count, self.hints)
        benchmark = Benchmark(
            collective=collective,
            ranks=count,
            checked=were_checked(self.rows),
            avg_busbw=self.average[0] if self.average else average_busbw(rows),
            verdict=verdict,
            reason=reason,
            engine="rccl-tests" if any("AMD" in name for name in devices) else self.engine,
            library_version=self.library_version,
            hosts=_shared(tuple(dict.fromkeys(rank.host for rank in ranks))),
            devices=_shared(devices or self.devices),
            shared_gpu=_share_a_gpu(placed),
            timing=self.timing,
            rows=rows,
        )
        return Invocation(
            benchmark=benchmark,
            ranks=tuple(rank for rank in ranks if rank.pid),  # the first version printed none
            has_footer=self.has_footer,
            printed_usage=self.printed_usage,
            reduced_max_bytes=self.reduced_max_bytes,
            start=self.start,
            shown_by=shown_by,
            row_lines=tuple(self.row_lines),
            unread=tuple(self.unread),
        )

    def _wrong(self) -> _Judgement | None:
        if sizes := sorted({row.bytes for row in self.rows if row.wrong}):
            where = f"{counted(len(sizes), 'size')}, from " if len(sizes) > 1 else ""
            line = self.first_wrong or self.start
            return "wrong", f"wrong values at {where}{format_size(sizes[0])}", line
        if self.mismatch:
            return "wrong", "its check of the values failed", self.mismatch
        if self.out_of_bounds and self.out_of_bounds[0]:
            return "wrong", "the footer reports values out of bounds", self.out_of_bounds[1]
        return None

    def _completeness(self) -> _Judgement:
        end = Line(self.last_line)
        if self.failure:
            return "failed", *self.failure
        if self.gap:
            return "truncated", *self.gap
        if self.unread:
            return "truncated", "rows cannot be read", self.unread[0]
        if not self.rows:
            return "truncated", "no size was measured", end
        if self.has_footer and not (self.concluded or (self.out_of_bounds and self.average)):
            last = format_size(self.rows[-1].bytes)
            return "truncated", f"the table has no full footer; its last row is {last}", end
        if reason := self._missing_rows():
            return "truncated", reason, self.average[1] if self.average else end
        return "ok", None, Line(None)

    def _missing_rows(self) -> str | None:
        if self.sweep and (sizes := self.sweep.count):
            longest = max(count for count, _ in self._series.values())
            planned = math.ceil(longest / sizes) * sizes * len(self._series)
            if len(self.rows) < planned:
                return f"only {len(self.rows):,} of {planned:,} rows are there"
        elif self.average:
            stated, mean = self.average[0], average_busbw(self.rows)
            # Cells are rounded to two decimals, or to five digits.
            if stated is None or mean is None or abs(stated - mean) > 0.0051 + 1e-4 * stated:
                return "rows are missing: those that are there do not give the footer's average"
        return None


def _share_a_gpu(placed: list[tuple[Rank, int]]) -> bool | None:
    """None where the Rank lines cannot tell.

    Older ones leave out the PCI domain, as in `[0x01]`, and the GPUs of a GH200 host or an Azure
    machine differ only in that. If each rank sees one GPU, all their lines then read alike.
    """
    gpus = Counter((rank.host, rank.bus_id or "", index) for rank, index in placed)
    repeated = [bus_id for (_, bus_id, _), count in gpus.items() if count > 1]
    if any(":" in bus_id for bus_id in repeated):
        return True
    return None if repeated or not placed else False


@lru_cache(maxsize=256)
def _shared(names: tuple[str, ...]) -> tuple[str, ...]:
    """One copy for all the runs of a file."""
    return names


def _unjudged(row: Row) -> Row:
    """Without a footer that says OK, nothing tells whether a deviation was small enough."""

    def forget(cell: Measurement | None) -> Measurement | None:
        return replace(cell, wrong=None) if cell and not cell.wrong else cell

    return replace(row, out_of_place=forget(row.out_of_place), in_place=forget(row.in_place))
