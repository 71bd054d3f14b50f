"""A comparison for the terminal."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.text import Text

from ringcheck.analysis.comparison import describe_change
from ringcheck.model.bench.comparison import Comparison, Curve, Difference, SizeRatio, format_change
from ringcheck.model.run.cases import Case
from ringcheck.model.run.result import RunResult
from ringcheck.model.units import counted, format_size
from ringcheck.report.figures import UNKNOWN, number
from ringcheck.report.plain import plain
from ringcheck.report.tables import table

SIZE_HEADS = ("size", "baseline us", "candidate us", "change", "95% interval")

_STYLES = {"slower": "red", "faster": "green"}
_MAX_TABLES = 4
_MAX_LINES = 12
_METHODS = {"paired": "paired test", "unpaired": "unpaired test", "threshold": "plain threshold"}


def comparison_lines(comparison: Comparison, *, verbose: bool = False) -> Iterator[Text]:
    """All but the verdict. Of many curves only those that changed get a table, unless `verbose`."""
    title = f"{comparison.candidate} against {comparison.baseline}"
    yield Text.assemble((plain(title), "bold"), f"  {_basis(comparison)}")
    curves = shown = comparison.curves
    if len(curves) > _MAX_TABLES and not verbose:
        changed = [curve for curve in curves if curve.changes]
        changed.sort(key=lambda curve: max(each.ratio for each in curve.changes), reverse=True)
        shown = tuple(changed[:_MAX_TABLES])
    for curve in shown:
        yield from (Text(), Text(plain(curve_title(curve)), style="bold"), *_table(curve))
    if len(shown) < len(curves):
        yield Text()
        yield from _overview(curves)
    yield Text()
    for label, style, lines in _remarks(comparison):
        limit = len(lines) if verbose else _MAX_LINES
        for line in lines[:limit]:
            yield Text.assemble((label, style), f" {plain(line)}")
        if lines[limit:]:
            yield Text(f"and {len(lines) - limit:,} more", style="dim")


def variant_case(comparison: Comparison, result: RunResult) -> Case | None:
    """The case of an experiment whose expectations judge this comparison."""
    cases = (case for case in result.cases if case.id == comparison.candidate)
    return next(cases, None) if comparison.advisory else None


def advisory_note(comparison: Comparison, result: RunResult) -> str:
    """Says what became of a comparison that does not pass or fail a run by itself."""
    note = "A variant may be meant to be slower, so its expectations judge it."
    case = variant_case(comparison, result)
    if case is None or case.status == "not_run":
        return note
    outcome = "was skipped" if case.status == "skipped" else case.status.replace("_", " ")
    return f"{note} This one {outcome}" + (f": {case.reason}" if case.reason else ".")


def size_cells(size: SizeRatio) -> tuple[str, ...]:
    return (
        format_size(size.bytes),
        number(size.baseline.time_us),
        number(size.candidate.time_us),
        format_change(size.ratio),
        interval_text(size.low, size.high),
    )


def interval_text(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return UNKNOWN
    return f"{format_change(low)} to {format_change(high) if high < 100 else 'any'}"


def difference_lines(comparison: Comparison) -> list[str]:
    library = next((each for each in comparison.differences if each.name == "library"), None)
    news = (each for each in comparison.differences if not (library and _repeats(each, library)))
    return list(map(_difference_text, news))


def blind_lines(comparison: Comparison) -> list[str]:
    return [
        f"{curve_title(curve)}: too noisy at {', '.join(blind)}"
        for curve in comparison.curves
        if (blind := [format_size(size.bytes) for size in curve.sizes if size.is_blind])
    ]


def mode_lines(comparison: Comparison) -> list[str]:
    return [
        f"{curve_title(curve)}: at {format_size(size.bytes)}, launches of the {side} take either "
        f"{number(figures.modes_us[0])} or {number(figures.modes_us[1])} us"
        for curve in comparison.curves
        for size in curve.sizes
        for side, figures in (("baseline", size.baseline), ("candidate", size.candidate))
        if figures.modes_us
    ]


def _difference_text(difference: Difference) -> str:
    before, after = (
        "unset" if value is None else value for value in (difference.baseline, difference.candidate)
    )
    return f"{difference.name}: {before} -> {after}"


def curve_title(curve: Curve) -> str:
    ranks = f", {counted(curve.ranks, 'rank')}" if curve.ranks else ""
    return f"{curve.series}, {curve.placement.replace('_', ' ')}{ranks}"


def _basis(comparison: Comparison) -> str:
    if not (sizes := comparison.sizes):
        return "nothing in common"
    after = counted(max(size.candidate.launches for size in sizes), "launch", "launches")
    before = max(size.baseline.launches for size in sizes)
    judged = any(size.shift != "unjudged" for size in sizes)
    return f"{after} against {before}, {_METHODS[comparison.method] if judged else 'not judged'}"


def _table(curve: Curve) -> list[Text]:
    rows = []
    for size in curve.sizes:
        remarks = [size.shift] if size.shift in _STYLES else ["not judged"] * size.is_blind
        before, after = size.baseline.choice, size.candidate.choice
        choice = [f"{before} -> {after}"] if before and after and before != after else []
        rows.append((*size_cells(size), "  ".join([*remarks, *choice])))
    styles = (_STYLES.get(size.shift, "") for size in curve.sizes)
    return table((*SIZE_HEADS, ""), rows, left=[len(SIZE_HEADS)], styles=styles)


def _overview(curves: Sequence[Curve]) -> list[Text]:
    rows = []
    for series, group in groupby(curves, key=lambda curve: curve.series):
        sizes = [size for curve in group for size in curve.sizes]
        ratios = [size.ratio for size in sizes]
        counts = [
            str(len({size.bytes for size in sizes if shift in (None, size.shift)}))
            for shift in (None, "slower", "faster")
        ]
        rows.append((series, *counts, format_change(min(ratios)), format_change(max(ratios))))
    return table(("benchmark", "sizes", "slower", "faster", "best", "worst"), rows, left=[0])


def _remarks(comparison: Comparison) -> Iterator[tuple[str, str, list[str]]]:
    changes = [(curve, change) for curve in comparison.curves for change in curve.changes]
    for shift, style in _STYLES.items():
        yield shift, style, [describe_change(*pair) for pair in changes if pair[1].shift == shift]
    yield "not judged", "yellow", blind_lines(comparison)
    yield "two modes", "yellow", mode_lines(comparison)
    yield "differs", "bold", difference_lines(comparison)
    yield "not compared", "yellow", list(comparison.notes)


def _repeats(variable: Difference, library: Difference) -> bool:
    """Whether a variable of the loader differs only in leading to each side's library."""
    (old, _, old_rest), (new, _, new_rest) = (
        (value or "").partition(":") for value in (variable.baseline, variable.candidate)
    )
    return (
        variable.name in ("LD_LIBRARY_PATH", "LD_PRELOAD")
        and bool(old and new and old_rest == new_rest)
        and (library.baseline or "").startswith(old)
        and (library.candidate or "").startswith(new)
    )
