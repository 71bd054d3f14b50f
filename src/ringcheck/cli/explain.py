"""`ringcheck explain`."""

from typing import Annotated

import typer

from ringcheck.cli import options
from ringcheck.model.errors import UsageError


def explain(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH...", help="Files, folders, run ids, or - for standard input."),
    ],
    as_json: options.Json = False,
    verbose: options.Verbose = False,
    allow_empty: options.AllowEmpty = False,
) -> None:
    """Read logs, tables and XML that you already have, and say what they show."""
    from ringcheck.model.explain.explained import FORMAT
    from ringcheck.model.run.verdict import exit_status, judge_files
    from ringcheck.report.explain import file_lines
    from ringcheck.report.json import print_json
    from ringcheck.report.terminal import make_console, verdict_line
    from ringcheck.results.find import find_sources
    from ringcheck.results.read import explained, read_each

    sources, console = find_sources(paths, run_logs="all"), make_console()
    refusals: list[str] = []
    files = []
    for file in explained(read_each(sources, refusals)):
        files.append(file)
        for line in () if as_json else file_lines(file, alone=len(sources) == 1, verbose=verbose):
            console.print(line)

    verdict, reason = judge_files(files, unreadable=len(refusals), setup_passes=True)
    if as_json and (files or not refusals):
        print_json({"format": FORMAT, "verdict": verdict, "files": files})
    if refusals:
        raise UsageError("\nringcheck: ".join(refusals))
    if not as_json:
        console.print(verdict_line(verdict, reason))
    raise typer.Exit(exit_status(verdict, allow_empty=allow_empty))
