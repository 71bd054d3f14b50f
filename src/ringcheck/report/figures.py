"""The words and cells of a result that are the same in every kind of report."""

from collections.abc import Iterable

from ringcheck.model.bench.benchmarks import (
    NOT_MEASURED,
    Benchmark,
    Row,
    average_busbw,
)
from ringcheck.model.bench.series import Series, split_series
from ringcheck.model.run.cases import FAILING, Case
from ringcheck.model.run.result import RunResult, Verdict
from ringcheck.model.units import counted, format_busbw, format_size, name_ranks

UNKNOWN = "-"
MEASUREMENT_HEADS = ("time us", "algbw", "busbw", "wrong")
SPREAD_HEADS = ("size", "calls", "median us", "p99 us", "worst us", "slowest")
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


def with_spread(result: RunResult) -> list[Series]:
    return split_series(each for each in result.benchmarks if any(r.spread for r in each.rows))


def spread_cells(series: Series) -> list[tuple[str, ...]]:
    """Returns the cells under SPREAD_HEADS for each row whose single calls were timed."""
    return [
        (
            format_size(row.bytes),
            f"{spread.calls:,}",
            *map(number, (spread.median_us, spread.p99_us, spread.worst_us)),
            name_ranks(spread.slowest_ranks) if spread.slowest_ranks else UNKNOWN,
        )
        for row in series.rows
        if (spread := row.spread)
    ]


def describe_setup(benchmark: Benchmark) -> str:
    """`2 ranks on 1 host, NVIDIA H100`."""
    where = counted(benchmark.ranks, "rank") if benchmark.ranks else "an unknown number of ranks"
    if benchmark.hosts:
        where += f" on {counted(len(benchmark.hosts), 'host')}"
    shared = ["one GPU shared: a functional check"] if benchmark.shared_gpu else []
    return ", ".join([where, *benchmark.devices, *shared])


def failures(result: RunResult) -> list[Case]:
    """The cases that failed, the new ones first, then those that did not run."""
    failed = [case for case in result.cases if case.status in FAILING]
    new = result.changes.new_failures() if result.changes else ()
    failed.sort(key=lambda case: (case.suite, case.id) not in new)
    return failed + [case for case in result.cases if case.status == "not_run"]
