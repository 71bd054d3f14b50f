"""Benchmarks and findings for the terminal."""

from collections.abc import Iterable, Sequence

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.text import Text

from ringcheck.model.bench.series import Series
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import format_size
from ringcheck.report import figures
from ringcheck.report.plain import plain

_CURVE_WIDTH = 20
_EIGHTHS = " ▏▎▍▌▋▊▉"
_SEVERITY_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold"}
_GAP = "  "


def align(rows: Sequence[Sequence[str]], left: int = 0) -> list[str]:
    """Lines of equal width, the first `left` columns flush left. No figure is ever cut short."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        _GAP.join(
            cell.ljust(width) if index < left else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    ]


class SeriesTable:
    """A line for each size, and beside it a bar of the bandwidth as wide as the terminal allows."""

    def __init__(self, series: Series) -> None:
        self._series = series

    def __rich_console__(self, _console: Console, options: ConsoleOptions) -> RenderResult:
        series = self._series
        both = any(row.in_place for row in series.rows)
        cells = [("size", *figures.MEASUREMENT_HEADS * (2 if both else 1))]
        for row in series.rows:
            shown = (row.out_of_place, row.in_place) if both else (row.out_of_place,)
            figures_of_row = (text for cell in shown for text in figures.measurement_cells(cell))
            cells.append((format_size(row.bytes), *figures_of_row))
        head, *lines = align(cells)
        room = min(_CURVE_WIDTH, options.max_width - len(head) - len(_GAP))
        peak = max(series.bandwidth(row) or 0 for row in series.rows)

        setup = figures.describe_setup(series.benchmark)
        yield Text.assemble((plain(series.id), "bold"), f"{_GAP}{plain(setup)}")
        if both:
            yield Text(_placement_heads(head), style="dim")
        yield Text(head, style="dim")
        for row, line in zip(series.rows, lines, strict=True):
            text = Text(line, style="red" if row.wrong else "")
            share = (series.bandwidth(row) or 0) / peak if peak else 0
            if bar := _bar(share * room, options.ascii_only):
                text.append(_GAP + bar, style="cyan")
            yield text


def summary_table(all_series: Sequence[Series]) -> RenderableType:
    rows = [[plain(cell) for cell in figures.summary_cells(series)] for series in all_series]
    head, *lines = align([figures.SUMMARY_HEADS, *rows], left=1)
    styles = ("red" if series.wrong else "" for series in all_series)
    return Group(Text(head, style="dim"), *map(Text, lines, styles))


def finding_lines(finding: Finding) -> Text:
    text = Text.assemble(
        (finding.severity, _SEVERITY_STYLES[finding.severity]),
        (f" [{plain(finding.code)}]", "dim"),
        f" {plain(finding.message)}",
    )
    for line in _details(finding):
        text.append("\n  " + plain(line).replace("\n", "\n  "))
    return text


def _details(finding: Finding) -> Iterable[str]:
    if evidence := finding.evidence:
        place = evidence.path if evidence.line is None else f"{evidence.path}:{evidence.line}"
        yield f"{place}: {evidence.text}" if evidence.text else f"see {place}"
    if finding.advice:
        yield f"try: {finding.advice}"


def _placement_heads(head: str) -> str:
    first, middle = head.index("size") + len("size"), head.index("wrong") + len("wrong")
    halves = (("out of place (GB/s)", middle - first), ("in place (GB/s)", len(head) - middle))
    return " " * first + "".join(_GAP + f" {t} ".center(w - len(_GAP), "-") for t, w in halves)


def _bar(width: float, ascii_only: bool) -> str:
    whole, eighths = divmod(round(max(width, 0) * 8), 8)
    return "#" * whole if ascii_only else ("█" * whole + _EIGHTHS[eighths]).rstrip()
