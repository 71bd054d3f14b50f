"""The formats of a result, and the files of a run directory."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from rich.console import RenderableType

from ringcheck.formats.tuner import render_tuner_file
from ringcheck.model.errors import UsageError
from ringcheck.model.run.result import RunResult
from ringcheck.report.csv import render_csv
from ringcheck.report.experiment_tables import render_tables
from ringcheck.report.fleet import render_exclude
from ringcheck.report.html import render_html
from ringcheck.report.json import render_json
from ringcheck.report.junit import render_junit
from ringcheck.report.markdown import render_markdown
from ringcheck.report.terminal import warning_line
from ringcheck.report.text import render_text
from ringcheck.results.layout import EVENTS_FILE, EXCLUDE_FILE, REPORT_FILES, TUNER_FILE
from ringcheck.results.logs import Logs

if TYPE_CHECKING:
    from ringcheck.results.read import StoredRun

FORMATS = {
    ".html": "html",
    ".md": "markdown",
    ".txt": "text",
    ".csv": "csv",
    ".json": "json",
    ".xml": "junit",
}
_RENDERERS = {
    "markdown": render_markdown,
    "text": render_text,
    "csv": render_csv,
    "json": render_json,
    "junit": render_junit,
}


def format_of(path: Path) -> str:
    if path.suffix.lower() not in FORMATS:
        raise UsageError(f"{path}: give --format, or end the name in {', '.join(FORMATS)}")
    return FORMATS[path.suffix.lower()]


def render(format: str, result: RunResult, logs: Logs) -> bytes:
    return render_html(result, logs) if format == "html" else _RENDERERS[format](result)


def write_reports(result: RunResult, directory: Path, logs: Logs | None = None) -> None:
    """Writes every report into `directory`. Without `logs`, it reads those that are there."""
    if logs is None:
        logs = Logs()
        logs.add_run(result, directory)
    for name in REPORT_FILES:
        path = directory / name
        write_whole(path, render(FORMATS[path.suffix], result, logs))
    if result.fleet:
        write_whole(directory / EXCLUDE_FILE, render_exclude(result.fleet))
    if result.tuning and result.tuning.rules:
        write_whole(directory / TUNER_FILE, render_tuner_file(result.tuning))
    for name, content in render_tables(result).items():
        write_whole(directory / name, content)


def rebuild_reports(runs: Iterable["StoredRun"]) -> Iterator[RenderableType]:
    """Writes the reports of each run that has a record again, and yields a line about it."""
    for run in runs:
        try:
            if run.directory and (run.directory / EVENTS_FILE).exists():
                write_reports(run.result, run.directory)
                yield f"rebuilt the reports in {run.directory}"
        except OSError as error:  # someone else's run can still be read
            yield warning_line(f"cannot write {error.filename}: {error.strerror}")


def write_whole(path: Path, content: bytes) -> None:
    """Writes a file so that a reader finds all of it or none."""
    if path.exists() and not path.is_file():  # /dev/stdout or a pipe must not be replaced
        path.write_bytes(content)
        return
    target = path.resolve()
    partial = target.with_name(f".{target.name}.{uuid4().hex[:12]}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(target)
    except OSError as error:
        if partial.exists():
            partial.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from None
