"""One table for a spreadsheet: a line for each measured size, and for each case without sizes."""

import csv
import io
from collections.abc import Iterable, Iterator

from msgspec.structs import astuple

from ringcheck.model.bench.benchmarks import NOT_MEASURED, Measurement, Spread
from ringcheck.model.bench.comparison import PLACEMENTS
from ringcheck.model.bench.series import Series, split_series
from ringcheck.model.run.result import RunResult
from ringcheck.report.plain import plain

_CASE_HEADS = ("case", "suite", "status", "seconds", "reason")
_FIGURES = Measurement.__struct_fields__
_ROW_HEADS = (
    *("variant", "collective", "ranks", "dtype", "op", "bytes", "cycle"),
    *(f"{placement}_{figure}" for placement in PLACEMENTS for figure in _FIGURES),
)
_SPREAD_HEADS = tuple(f"spread_{name}" for name in Spread.__struct_fields__)
_FORMULA_STARTS = ("=", "+", "-", "@")


def render_csv(result: RunResult) -> bytes:
    all_series = split_series(result.benchmarks)
    heads = _CASE_HEADS + (_ROW_HEADS if all_series else ())
    heads += _SPREAD_HEADS if any(row.spread for each in all_series for row in each.rows) else ()
    lines = ([*line, *[None] * (len(heads) - len(line))] for line in _lines(result, all_series))
    return csv_bytes([heads, *lines])


def csv_bytes(lines: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, line) for line in lines)
    return text.getvalue().encode()


def _lines(result: RunResult, all_series: list[Series]) -> Iterator[tuple[object, ...]]:
    cases = {(case.id, case.job): case for case in result.cases}
    shown = set()
    start: tuple[object, ...]
    for series in all_series:
        run = series.benchmark
        if case := cases.get((series.id, run.job)):
            shown.add(case)
            start = (case.id, case.suite, case.status, case.seconds, case.reason)
        else:
            status = "passed" if run.verdict == "ok" else "failed"
            start = (series.id, run.engine or "", status, None, run.reason)
        for row in series.rows:
            what = (run.variant, run.collective, run.ranks, row.dtype, row.op, row.bytes, row.cycle)
            apart, in_place = row.out_of_place or NOT_MEASURED, row.in_place or NOT_MEASURED
            yield (*start, *what, *astuple(apart), *astuple(in_place), *_spread(row.spread))
    for case in result.cases:
        if case not in shown:
            yield case.id, case.suite, case.status, case.seconds, case.reason


def _spread(spread: Spread | None) -> tuple[object, ...]:
    return (*astuple(spread)[:-1], " ".join(map(str, spread.slowest_ranks))) if spread else ()


def _cell(value: object) -> object:
    """An apostrophe tells a spreadsheet that what looks like a formula is text."""
    if not isinstance(value, str):
        return value
    text = plain(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
