"""`ringcheck report`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ringcheck.cli import options
from ringcheck.cli.settings import Config
from ringcheck.model.errors import UsageError

if TYPE_CHECKING:
    from ringcheck.report.sources import Sources

Format = Literal["html", "markdown", "text", "csv", "json", "junit"]


def report(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="RUN...", help="Run directories, folders of them, or raw logs."),
    ],
    format: Annotated[
        Format | None, typer.Option(case_sensitive=False, help="Write only this format.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Write here, in place of standard output."
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write the merged run and its reports here."),
    ] = None,
    as_json: options.Json = False,
    allow_empty: options.AllowEmpty = False,
    config: Config = None,
) -> None:
    """Rebuild the reports of a run, merge shards, or make a report of raw logs."""
    from ringcheck.cli.execute import run_info
    from ringcheck.model.run.verdict import exit_status
    from ringcheck.report.files import render, write_reports, write_whole
    from ringcheck.report.sources import Sources
    from ringcheck.report.terminal import print_lines, verdict_line
    from ringcheck.report.text import result_lines
    from ringcheck.runner.plan import Description

    output, out = (path and path.expanduser() for path in (output, out))
    chosen = _choose_format(format, as_json, output)
    sources = Sources(paths)
    _protect(sources, output, out)
    result = sources.result(run_info(Description("report")))
    logs = sources.logs(result)
    if out:
        out.mkdir(parents=True, exist_ok=True)
        write_reports(result, out, logs)
    if chosen is None:
        if out is None:
            _rebuild(sources)
        own = (part.directory for part in sources.runs if part.result.run.id == result.run.id)
        print_lines(result_lines(result, next(own, Path())))
    else:
        content = render(chosen, result, logs)
        if output:
            output.parent.mkdir(parents=True, exist_ok=True)
            write_whole(output, content)
        else:
            sys.stdout.buffer.write(content)
        if output or chosen != "text":
            print_lines([verdict_line(result.verdict, result.reason)], stderr=True)
    raise typer.Exit(exit_status(result.verdict, allow_empty=allow_empty))


def _choose_format(format: str | None, as_json: bool, output: Path | None) -> str | None:
    from ringcheck.report.files import FORMATS

    if as_json and format not in (None, "json"):
        raise UsageError(f"give --json or --format {format}, not both")
    if as_json or format or output is None:
        return "json" if as_json else format
    if output.suffix.lower() not in FORMATS:
        raise UsageError(f"{output}: give --format, or end the name in {', '.join(FORMATS)}")
    return FORMATS[output.suffix.lower()]


def _protect(sources: "Sources", output: Path | None, out: Path | None) -> None:
    """Refuses to write over what cannot be rebuilt, or over the reports of another run."""
    from ringcheck.formats.record import EVENTS_FILE, REPORT_FILES, is_record

    if out and is_record(out / EVENTS_FILE):
        raise UsageError(f"{out} holds a run; choose another --out, or none to rebuild that run")
    targets = [out / name for name in REPORT_FILES] if out else []
    for target in [*targets, *([output] if output else [])]:
        if target.is_file() and (is_record(target) or any(map(target.samefile, sources.files))):
            raise UsageError(f"{target} is a source of reports; write to another place")


def _rebuild(sources: "Sources") -> None:
    from ringcheck.formats.record import EVENTS_FILE
    from ringcheck.report.files import write_reports
    from ringcheck.report.terminal import print_lines, warning_line

    for part in sources.runs:
        try:
            if (part.directory / EVENTS_FILE).exists():
                write_reports(part.result, part.directory)
                print_lines([f"rebuilt the reports in {part.directory}"], stderr=True)
        except OSError as error:  # someone else's run can still be read
            warning = warning_line(f"cannot write {error.filename}: {error.strerror}")
            print_lines([warning], stderr=True)
