"""The words and cells of a result that are the same in every kind of report."""

from collections.abc import Iterable

from ringcheck.model.bench.benchmarks import (
    NOT_MEASURED,
    Benchmark,
    Row,
    average_busbw,
)
from ringcheck.model.bench.series import Series
from ringcheck.model.launch.machine import Library
from ringcheck.model.run.cases import FAILING, Case
from ringcheck.model.run.result import RunResult, Verdict
from ringcheck.model.units import counted, format_busbw, format_size

UNKNOWN = "-"
MEASUREMENT_HEADS = ("time us", "algbw", "busbw", "wrong")
SUMMARY_HEADS = ("benchmark", "ranks", "min time us", "peak GB/s", "at", "avg GB/s", "values")


def verdict_word(verdict: Verdict) -> str:
    return verdict.replace("_", " ").upper()


def summary_cells(series: Series) -> tuple[str, ...]:
    times = [c.time_us for r in series.rows if r.bytes for c in r.measurements() if c.time_us]
    values = {None: "unchecked", 0: "right"}.get(series.wrong) or f"{series.wrong:,} wrong"
    peak, at = series.peak
    return (
        series.id,
        str(series.benchmark.ranks or UNKNOWN),
        number(min(times, default=None)),
        _rate(peak),
        format_size(at),
        _rate(average_busbw(series.rows)),
        values,
    )


def number(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.2f}"


def _rate(value: float | None) -> str:
    return UNKNOWN if value is None else format_busbw(value)


def row_cells(row: Row, placements: Iterable[str]) -> list[str]:
    """Returns the size, and the cells under MEASUREMENT_HEADS for each placement."""
    cells = [format_size(row.bytes)]
    for placement in placements:
        cell = getattr(row, placement) or NOT_MEASURED
        wrong = UNKNOWN if cell.wrong is None else f"{cell.wrong:,}"
        cells += *map(number, (cell.time_us, cell.algbw, cell.busbw)), wrong
    return cells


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
