"""Measured collectives, whichever engine or file they come from. Unknown is None, never 0."""

from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import Literal

from msgspec import Struct

from ringcheck.model.bench.collectives import NO_OP

BenchmarkVerdict = Literal["ok", "wrong", "truncated", "failed"]
RankTime = Literal["first", "average", "fastest", "slowest"]
BufferKind = Literal["registered", "symmetric"]
MAX_MISALIGNMENT = 4096  # elements

# Variants: the two sides of a comparison, and what marks a launch that was not meant to be timed.
BASELINE, CANDIDATE, PROBE_SUFFIX = "baseline", "candidate", " probe"

HOW_TO_NAME = (
    "put the collective into each file's name, like all_gather.1.log, or the command above each "
    "table"
)


class Measurement(Struct, frozen=True):
    """One size in one placement. Bandwidth is in GB/s (10^9)."""

    time_us: float | None
    algbw: float | None
    busbw: float | None
    wrong: int | None  # wrong elements over all ranks; None if unchecked

    @classmethod
    def from_time(
        cls, size: int, time_us: float, bus_factor: float, wrong: int | None
    ) -> "Measurement":
        algbw = size / time_us / 1e3
        return cls(time_us, algbw, algbw * bus_factor, wrong)


NOT_MEASURED = Measurement(None, None, None, None)


class Spread(Struct, frozen=True):
    """Single calls out of place. Each lasts as long as its slowest rank takes."""

    calls: int
    median_us: float
    p99_us: float
    worst_us: float
    slowest_ranks: tuple[int, ...]  # of the process that took longest in all; none if it is alone


class Row(Struct, frozen=True, omit_defaults=True):
    bytes: int
    dtype: str | None
    op: str | None
    cycle: int
    out_of_place: Measurement | None
    in_place: Measurement | None
    spread: Spread | None = None

    def measurements(self) -> Iterator[Measurement]:
        return (cell for cell in (self.out_of_place, self.in_place) if cell is not None)

    @property
    def wrong(self) -> int | None:
        """Wrong elements in both placements; None if neither was checked."""
        counts = [cell.wrong for cell in self.measurements() if cell.wrong is not None]
        return sum(counts) if counts else None


class Timing(Struct, frozen=True, kw_only=True):
    """How times were taken. Figures compare only where this agrees."""

    iters: int | None = None
    warmup_iters: int | None = None
    graph_launches: int | None = None  # 0: direct calls
    rank_time: RankTime | None = None
    cpu_time: bool = False  # times are those of enqueueing a call, not of the collective
    root: int = 0
    misalignment: int = 0  # of the buffers, in elements
    buffers: BufferKind | None = None  # None for plain ones


class Choice(Struct, frozen=True):
    """How calls of one size were run."""

    collective: str | None
    bytes: int
    algorithm: str
    protocol: str | None
    channels: int | None


class Benchmark(Struct, frozen=True, kw_only=True):
    """One invocation of a `*_perf` binary, or one collective of the built-in engine."""

    collective: str | None
    ranks: int | None
    checked: bool = False
    avg_busbw: float | None = None
    verdict: BenchmarkVerdict = "truncated"
    reason: str | None = None  # why the verdict is not ok
    engine: str | None = None  # nccl, rccl or mpi; or a program, such as nccl-tests or osu
    library_version: str | None = None
    hosts: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()  # distinct GPU models
    shared_gpu: bool | None = None  # if so, a functional check: the times are not bandwidth
    timing: Timing = Timing()
    job: int | None = None  # the launch that measured it, within a run
    case: str | None = None  # its case, where it is all of one: `all_gather_perf_float_sum`
    variant: str | None = None  # in a comparison or an experiment, whose cases then judge it
    rows: tuple[Row, ...] = ()
    # Whether the check took in the first and the timed calls, the input and the memory around.
    checked_closely: bool = False


def average_busbw(rows: Iterable[Row]) -> float | None:
    """The unweighted mean over sizes, placements and cycles, as nccl-tests reports it."""
    cells = [cell.busbw for row in rows for cell in row.measurements() if cell.busbw is not None]
    return fmean(cells) if cells else None


def were_checked(rows: Iterable[Row]) -> bool:
    """Whether there are rows, and each had its values checked in some placement."""
    checks = [row.wrong is not None for row in rows]
    return bool(checks) and all(checks)


def series_id(name: str, dtype: str | None, op: str | None) -> str:
    """`all_reduce_float_sum`: the case that the rows of one data type and operation make."""
    return "_".join(part for part in (name, dtype, op) if part and part != NO_OP)
