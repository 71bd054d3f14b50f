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
    """Read logs, dumps and tables that you already have, and say why a job failed or hung."""
    from ringcheck.explain.jobs import JobReader, files_of
    from ringcheck.model.explain.explained import FORMAT
    from ringcheck.model.run.verdict import exit_status, judge_jobs
    from ringcheck.report.explain_jobs import jobs_lines
    from ringcheck.report.json import print_json
    from ringcheck.report.terminal import print_lines, verdict_line
    from ringcheck.results.find import find_sources
    from ringcheck.results.read import explained, read_each

    reader = JobReader()
    refusals: list[str] = []
    sources = find_sources(paths, run_logs="all")
    files = list(explained(read_each(sources, refusals, reader.read_file)))
    jobs = reader.jobs(files)

    verdict, reason = judge_jobs(jobs, unreadable=len(refusals))
    if not as_json:
        print_lines(jobs_lines(jobs, verbose=verbose))
    elif files or not refusals:
        listed = [{"files": [file.path for file in job.files], "cause": job.cause} for job in jobs]
        print_json(
            {"format": FORMAT, "verdict": verdict, "files": files_of(jobs, files), "jobs": listed}
        )
    if refusals:
        raise UsageError("\nringcheck: ".join(refusals))
    if not as_json:
        print_lines([verdict_line(verdict, reason)])
    raise typer.Exit(exit_status(verdict, allow_empty=allow_empty))
