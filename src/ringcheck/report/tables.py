"""Benchmarks and findings for the terminal."""

from collections.abc import Container, Iterable, Sequence
from itertools import chain, repeat

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.text import Text

from ringcheck.model.bench.comparison import PLACEMENTS
from ringcheck.model.bench.series import Series
from ringcheck.model.run.findings import Finding, name_culprits
from ringcheck.report import figures
from ringcheck.report.plain import plain

_CURVE_WIDTH = 20
_EIGHTHS = " ▏▎▍▌▋▊▉"
_SEVERITY_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold"}
_GAP = "  "


def table(
    heads: Sequence[str],
    rows: Iterable[Sequence[str]],
    *,
    left: Container[int] = (),
    styles: Iterable[str] = (),
) -> list[Text]:
    """Returns the line of heads, and a line for each row. No figure is ever cut short.

    The columns in `left` are flush left, and the others flush right. `styles` go row by row.
    """
    cells = [heads, *([plain(cell).replace("\n", " ") for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    layout = _GAP.join(f"{{:{'<' if at in left else '>'}{w}}}" for at, w in enumerate(widths))
    lines = (layout.format(*row).rstrip() for row in cells)
    return list(map(Text, lines, chain(["dim"], styles, repeat(""))))


class SeriesTable:
    """A line for each size, and beside it a bar of the bandwidth as wide as the terminal allows."""

    def __init__(self, series: Series) -> None:
        self._series = series

    def __rich_console__(self, _console: Console, options: ConsoleOptions) -> RenderResult:
        series = self._series
        shown = PLACEMENTS if any(row.in_place for row in series.rows) else PLACEMENTS[:1]
        head, *lines = table(
            ("size", *figures.MEASUREMENT_HEADS * len(shown)),
            (figures.row_cells(row, shown) for row in series.rows),
            styles=("red" if row.wrong else "" for row in series.rows),
        )
        room = min(_CURVE_WIDTH, options.max_width - len(head) - len(_GAP))
        peak = max(series.bandwidth(row) or 0 for row in series.rows)

        setup = figures.describe_setup(series.benchmark)
        yield Text.assemble((plain(series.id), "bold"), f"{_GAP}{plain(setup)}")
        if shown == PLACEMENTS:
            yield Text(_placement_heads(head.plain), style="dim")
        yield head
        for row, line in zip(series.rows, lines, strict=True):
            share = (series.bandwidth(row) or 0) / peak if peak else 0
            if bar := _bar(share * room, options.ascii_only):
                line.append(_GAP + bar, style="cyan")
            yield line
        if spread := figures.spread_cells(series):
            yield Text("single calls, out of place", style="dim")
            yield from table(figures.SPREAD_HEADS, spread)


def summary_table(all_series: Sequence[Series]) -> RenderableType:
    rows = map(figures.summary_cells, all_series)
    styles = ("red" if series.wrong else "" for series in all_series)
    return Group(*table(figures.SUMMARY_HEADS, rows, left=[0], styles=styles))


def finding_lines(finding: Finding) -> Text:
    text = Text.assemble(
        (finding.severity, _SEVERITY_STYLES[finding.severity]),
        (f" [{plain(finding.code)}]", "dim"),
        f" {plain(finding.message)}",
    )
    culprits = name_culprits(finding.ranks, finding.hosts)
    details = [f"at fault: {culprits}"] if culprits and culprits not in finding.message else []
    if evidence := finding.evidence:
        place = evidence.path if evidence.line is None else f"{evidence.path}:{evidence.line}"
        details.append(f"{place}: {evidence.text}" if evidence.text else f"see {place}")
    if finding.advice:
        details.append(f"try: {finding.advice}")
    for line in details:
        text.append("\n  " + plain(line).replace("\n", "\n  "))
    return text


def _placement_heads(head: str) -> str:
    first, middle = head.index("size") + len("size"), head.index("wrong") + len("wrong")
    halves = (("out of place (GB/s)", middle - first), ("in place (GB/s)", len(head) - middle))
    return " " * first + "".join(_GAP + f" {t} ".center(w - len(_GAP), "-") for t, w in halves)


def _bar(width: float, ascii_only: bool) -> str:
    whole, eighths = divmod(round(max(width, 0) * 8), 8)
    return "#" * whole if ascii_only else ("█" * whole + _EIGHTHS[eighths]).rstrip()
