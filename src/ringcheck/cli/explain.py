"""`ringcheck explain`."""

from typing import Annotated

import typer

from ringcheck.cli import options
from ringcheck.model.errors import UsageError


def explain(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...", help="Files, folders, .gz files, or - for standard input."
        ),
    ],
    as_json: options.Json = False,
    verbose: options.Verbose = False,
    allow_empty: options.AllowEmpty = False,
) -> None:
    """Read logs, tables and XML that you already have, and say what they show."""
    from ringcheck.explain.files import find_files, read_file
    from ringcheck.model.explain.explained import FORMAT, judge_files
    from ringcheck.model.run.verdict import exit_status
    from ringcheck.report.explain import file_lines
    from ringcheck.report.json import print_json
    from ringcheck.report.terminal import make_console, verdict_line

    names = find_files(paths)
    console = make_console()
    files, refusals = [], []
    for name in names:
        try:
            files.append(read_file(name))
        except UsageError as error:  # one bad file must not cost the others
            refusals.append(str(error))
            continue
        if not as_json:
            for line in file_lines(files[-1], alone=len(names) == 1, verbose=verbose):
                console.print(line)

    verdict, reason = judge_files(files)
    if as_json and (files or not refusals):
        shown = "no_verdict" if refusals and verdict == "passed" else verdict
        print_json({"format": FORMAT, "verdict": shown, "files": files})
    if refusals:
        raise UsageError("\nringcheck: ".join(refusals))
    if not as_json:
        console.print(verdict_line(verdict, reason))
    raise typer.Exit(exit_status(verdict, allow_empty=allow_empty))
