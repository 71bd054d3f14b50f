"""Benchmark figures as cells of text, the same in every kind of report."""

from collections.abc import Iterable
from dataclasses import dataclass

from ringcheck.model.benchmarks import Benchmark, Measurement, Row, average_busbw, series_id
from ringcheck.model.cases import FAILING, Case
from ringcheck.model.machine import Library
from ringcheck.model.result import RunResult
from ringcheck.model.units import counted, format_busbw, format_size

UNKNOWN = "-"
MEASUREMENT_HEADS = ("time us", "algbw", "busbw", "wrong")
SUMMARY_HEADS = ("benchmark", "ranks", "min time us", "peak GB/s", "at", "avg GB/s", "values")


@dataclass(frozen=True)
class Series:
    """The rows of one data type and operation."""

    benchmark: Benchmark
    dtype: str | None
    op: str | None
    rows: tuple[Row, ...]

    @property
    def id(self) -> str:
        if self.benchmark.case:
            return self.benchmark.case
        name = self.benchmark.collective or "unknown"
        from_binary = self.benchmark.engine in ("nccl-tests", "rccl-tests")
        return series_id(f"{name}_perf" if from_binary else name, self.dtype, self.op)

    @property
    def wrong(self) -> int | None:
        counts = [row.wrong for row in self.rows if row.wrong is not None]
        return sum(counts) if counts else None

    @property
    def peak(self) -> tuple[float | None, int]:
        """The highest bandwidth of either placement, as in the verdict's line, and its size."""
        figures = (
            (self._bandwidth_of(cell), row.bytes)
            for row in self.rows
            for cell in row.measurements()
        )
        return max(figures, key=lambda figure: figure[0] or 0, default=(None, self.rows[0].bytes))

    def bandwidth(self, row: Row) -> float | None:
        return next(map(self._bandwidth_of, row.measurements()), None)

    def _bandwidth_of(self, cell: Measurement) -> float | None:
        """Bus bandwidth, but with one rank, where that is 0, the algorithm's."""
        return cell.algbw if self.benchmark.ranks == 1 or cell.busbw is None else cell.busbw

    def summary_cells(self) -> tuple[str, ...]:
        times = [c.time_us for r in self.rows if r.bytes for c in r.measurements() if c.time_us]
        values = {None: "unchecked", 0: "right"}.get(self.wrong) or f"{self.wrong:,} wrong"
        peak, at = self.peak
        return (
            self.id,
            str(self.benchmark.ranks or UNKNOWN),
            number(min(times, default=None)),
            _rate(peak),
            format_size(at),
            _rate(average_busbw(self.rows)),
            values,
        )


def split_series(benchmarks: Iterable[Benchmark]) -> list[Series]:
    series = []
    for benchmark in benchmarks:
        groups: dict[tuple[str | None, str | None], list[Row]] = {}
        for row in benchmark.rows:
            groups.setdefault((row.dtype, row.op), []).append(row)
        series += [Series(benchmark, *key, tuple(rows)) for key, rows in groups.items()]
    return series


def number(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.2f}"


def _rate(value: float | None) -> str:
    return UNKNOWN if value is None else format_busbw(value)


def measurement_cells(cell: Measurement | None) -> tuple[str, ...]:
    if cell is None:
        return (UNKNOWN,) * len(MEASUREMENT_HEADS)
    wrong = UNKNOWN if cell.wrong is None else f"{cell.wrong:,}"
    return number(cell.time_us), number(cell.algbw), number(cell.busbw), wrong


def describe_setup(benchmark: Benchmark) -> str:
    """`2 ranks on 1 host, NVIDIA H100`."""
    where = counted(benchmark.ranks, "rank") if benchmark.ranks else "an unknown number of ranks"
    if benchmark.hosts:
        where += f" on {counted(len(benchmark.hosts), 'host')}"
    shared = ["one GPU shared: a functional check"] if benchmark.shared_gpu else []
    return ", ".join([where, *benchmark.devices, *shared])


def failures(result: RunResult) -> list[Case]:
    """The cases that failed, then those that did not run."""
    failed = [case for case in result.cases if case.status in FAILING]
    return failed + [case for case in result.cases if case.status == "not_run"]


def libraries_used(result: RunResult) -> dict[Library, set[int]]:
    """Each library that served calls, with the ranks that it served."""
    used: dict[Library, set[int]] = {}
    for job in result.jobs:
        for rank in job.ranks:
            for library in rank.libraries:
                used.setdefault(library, set()).add(rank.rank)
    return used
