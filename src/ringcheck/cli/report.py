"""`ringcheck report`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from ringcheck.cli import options
from ringcheck.cli.settings import Config
from ringcheck.model.errors import UsageError

Format = Literal["html", "markdown", "text", "csv", "json", "junit"]


def report(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="RUN...", help="Run ids or directories, logs, or folders of them."),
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
    from ringcheck.report import files
    from ringcheck.report.terminal import print_lines, verdict_line
    from ringcheck.report.text import result_lines
    from ringcheck.results.combine import Sources
    from ringcheck.runner.plan import Description

    output, out = (path and path.expanduser() for path in (output, out))
    if as_json and format not in (None, "json"):
        raise UsageError(f"give --json or --format {format}, not both")
    chosen = "json" if as_json else format or (files.format_of(output) if output else None)
    sources = Sources(paths)
    sources.refuse_to_replace(output, out)
    result = sources.result(run_info(Description("report")))
    logs = sources.logs(result)
    if out:
        out.mkdir(parents=True, exist_ok=True)
        files.write_reports(result, out, logs)
    if chosen is None:
        if out is None:
            print_lines(files.rebuild_reports(sources.runs), stderr=True)
        print_lines(result_lines(result, sources.directory_of(result)))
    else:
        content = files.render(chosen, result, logs)
        if output:
            output.parent.mkdir(parents=True, exist_ok=True)
            files.write_whole(output, content)
        else:
            sys.stdout.buffer.write(content)
        if output or chosen != "text":
            print_lines([verdict_line(result.verdict, result.reason)], stderr=True)
    raise typer.Exit(exit_status(result.verdict, allow_empty=allow_empty))
