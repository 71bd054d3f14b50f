"""A whole result as the console would have shown it."""

import io
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console, RenderableType

from ringcheck.model.bench.series import split_series
from ringcheck.model.run.result import RunResult
from ringcheck.model.units import counted
from ringcheck.report.bisection import step_line
from ringcheck.report.changes import change_lines
from ringcheck.report.console import closing_lines
from ringcheck.report.figures import failures
from ringcheck.report.suites import MAX_IN_FULL, MAX_NAMED, case_text
from ringcheck.report.tables import SeriesTable

_MAX_TABLES = 12
_WIDTH = 120


def result_lines(result: RunResult, directory: Path = Path()) -> Iterator[RenderableType]:
    """The tables, failures and closing lines. The paths of the logs count from `directory`."""
    all_series = split_series(each for each in result.benchmarks if each.variant is None)
    if len(all_series) > _MAX_TABLES:
        all_series = [series for series in all_series if series.wrong][:_MAX_TABLES]
    for series in all_series:
        yield from (SeriesTable(series), "")
    logs = {job.id: str(directory / job.log) for job in result.jobs}
    failed = failures(result)
    for index, case in enumerate(failed[:MAX_NAMED]):
        yield case_text(case, logs.get(case.job or 0), in_full=index < MAX_IN_FULL)
    if more := len(failed[MAX_NAMED:]):
        yield f"and {counted(more, 'more case')} in the other formats"
    if result.changes and result.run.command == "compare":
        yield from change_lines(result.changes)
    yield from map(step_line, result.bisect.steps) if result.bisect else ()
    yield from closing_lines(result, None)


def render_text(result: RunResult) -> bytes:
    text = io.StringIO()
    console = Console(
        file=text, width=_WIDTH, color_system=None, markup=False, emoji=False, soft_wrap=True
    )
    for line in result_lines(result):
        console.print(line)
    return text.getvalue().encode()
