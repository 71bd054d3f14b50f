"""Charts against message size, as the data that templates/charts.js draws."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from statistics import median
from typing import Literal

from msgspec import Struct

from ringcheck.model.bench.benchmarks import Measurement, Row
from ringcheck.model.bench.comparison import PLACEMENTS, Curve, Figures, SizeRatio
from ringcheck.model.bench.series import Series
from ringcheck.model.units import counted, format_size
from ringcheck.report.figures import MEASUREMENT_HEADS, describe_setup, number, row_cells
from ringcheck.report.plain import plain

Point = tuple[float, float, float]  # low, middle, high
Cells = dict[int, list[Measurement]]  # by size
Figure = Callable[[Measurement], float | None]
_time: Figure = attrgetter("time_us")


class Line(Struct, frozen=True):
    name: str
    points: dict[int, Point]  # by size
    reference: bool = False  # a baseline: grey and dashed


class Chart(Struct, frozen=True):
    title: str
    kind: Literal["bandwidth", "time", "change"]
    lines: list[Line]
    marked: list[int]  # sizes with wrong values, or that were slower


@dataclass(frozen=True)
class Panel:
    """One collective, type and operation, from every launch that measured it."""

    title: str
    setup: str
    sources_by_setup: dict[str, list[str]]  # empty where all have the same
    wrong: bool
    charts: list[Chart]
    groups: list[tuple[str, int]]  # headings above the table's heads, and how many each spans
    heads: Sequence[str]
    rows: list[tuple[bool, Sequence[str]]]  # whether wrong, and the cells


def panels(all_series: Iterable[tuple[Series, str]]) -> list[Panel]:
    """Takes each series with its source: the variant or the log that it comes from."""
    groups: dict[tuple[str, int | None], dict[str, list[Series]]] = {}
    for series, source in all_series:
        by_source = groups.setdefault((series.id, series.benchmark.ranks), {})
        by_source.setdefault(source, []).append(series)
    return [_panel(by_source) for by_source in groups.values()]


def _panel(by_source: dict[str, list[Series]]) -> Panel:
    everything = [series for listed in by_source.values() for series in listed]
    first = everything[0]
    rows = [row for series in everything for row in series.rows]
    wrong = sorted({row.bytes for row in rows if row.wrong})
    bandwidth = first.bandwidth_of
    table: list[tuple[bool, Sequence[str]]]
    if len(by_source) == 1:
        placements = [name for name in PLACEMENTS if any(getattr(row, name) for row in rows)]
        cells = {name.replace("_", " "): _cells(rows, name) for name in placements}
        heads: tuple[str, ...] = MEASUREMENT_HEADS
        table = [(bool(row.wrong), row_cells(row, placements)) for row in rows]
    else:
        cells = {
            source: _cells([row for series in listed for row in series.rows], None)
            for source, listed in by_source.items()
        }
        heads = ("time us", "busbw" if first.has_busbw else "algbw")
        table = [
            (size in wrong, _medians(size, cells.values(), (_time, bandwidth)))
            for size in sorted({row.bytes for row in rows})
        ]
    title = f"{'Bus' if first.has_busbw else 'Algorithm'} bandwidth, GB/s"
    charts = [
        Chart(title, "bandwidth", _lines(cells, bandwidth), wrong),
        Chart("Latency, µs", "time", _lines(cells, _time), wrong),
    ]
    setups = _sources_by_setup(by_source)
    mixed = len(setups) > 1
    return Panel(
        title=first.id,
        setup=_describe_mixture(first, len(setups)) if mixed else next(iter(setups)),
        sources_by_setup=setups if mixed else {},
        wrong=bool(wrong),
        charts=[chart for chart in charts if chart.lines],
        groups=[(name, len(heads)) for name in cells],
        heads=["size", *heads * len(cells)],
        rows=table,
    )


def _sources_by_setup(by_source: dict[str, list[Series]]) -> dict[str, list[str]]:
    setups: dict[str, list[str]] = {}
    for source, listed in by_source.items():
        for setup in dict.fromkeys(describe_setup(series.benchmark) for series in listed):
            setups.setdefault(setup, []).append(source)
    return setups


def _describe_mixture(series: Series, setups: int) -> str:
    """The rank count is all that the series of a panel are sure to share."""
    ranks = series.benchmark.ranks
    return (f"{counted(ranks, 'rank')}, " if ranks else "") + f"{setups} different setups"


def _cells(rows: Iterable[Row], placement: str | None) -> Cells:
    """Without a placement, the first that each row has."""
    cells: Cells = {}
    for row in rows:
        if cell := getattr(row, placement) if placement else next(row.measurements(), None):
            cells.setdefault(row.bytes, []).append(cell)
    return cells


def _medians(size: int, sources: Iterable[Cells], figures: Sequence[Figure]) -> list[str]:
    spreads = (_spread(map(f, cells.get(size, ()))) for cells in sources for f in figures)
    return [format_size(size), *(number(spread and spread[1]) for spread in spreads)]


def _lines(cells: dict[str, Cells], figure: Figure) -> list[Line]:
    values = {
        name: {size: map(figure, listed) for size, listed in by_size.items()}
        for name, by_size in cells.items()
    }
    return [line for name in values if (line := _line(name, values[name])).points]


def _line(name: str, values: Mapping[int, Iterable[float | None]], reference: bool = False) -> Line:
    """A log axis has no place for a size or a value of 0."""
    points = {size: point for size in values if size and (point := _spread(values[size]))}
    return Line(plain(name), points, reference)


def _spread(values: Iterable[float | None]) -> Point | None:
    known = [float(f"{value:.5g}") for value in values if value and 0 < value < math.inf]
    return (min(known), median(known), max(known)) if known else None


def comparison_charts(curve: Curve, baseline: str, candidate: str) -> list[Chart]:
    def sides(figure: Callable[[Figures], float | None]) -> list[Line]:
        lines = [
            _line(baseline, {s.bytes: [figure(s.baseline)] for s in curve.sizes}, reference=True),
            _line(candidate, {s.bytes: [figure(s.candidate)] for s in curve.sizes}),
        ]
        return [line for line in lines if line.points]

    change = {size.bytes: _change(size) for size in curve.sizes if size.bytes}
    judged = any(size.low is not None for size in curve.sizes)
    slower = [size.bytes for size in curve.sizes if size.shift == "slower"]
    charts = [
        Chart("Bus bandwidth, GB/s", "bandwidth", sides(lambda side: side.busbw), slower),
        Chart("Latency, µs", "time", sides(lambda side: side.time_us), slower),
        Chart(
            "Change in time" + (", with 95% interval" if judged else ""),
            "change",
            [Line("above 0 is slower", change)] if change else [],
            slower,
        ),
    ]
    return [chart for chart in charts if chart.lines]


def _change(size: SizeRatio) -> Point:
    """In percent. An interval from few launches can be endless, which JSON cannot say."""
    ends = (size.ratio,) * 2 if size.low is None else (size.low, size.high or math.inf)
    low, middle, high = (round(min(r - 1, 1e6) * 100, 2) for r in (ends[0], size.ratio, ends[1]))
    return low, middle, high
