"""`ringcheck history`, and its subcommands that only read."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ringcheck.cli import history_upkeep, options
from ringcheck.model.errors import UsageError, unknown_name
from ringcheck.model.units import counted

if TYPE_CHECKING:
    from ringcheck.store.trends import StoredSeries

history = typer.Typer(rich_markup_mode=None)

_LISTED = 20
_MAX_RUNS = 10_000  # runs in one view: finding a trend's steps takes quadratic time

SeriesPattern = Annotated[
    str,
    typer.Argument(
        metavar="SERIES", help="The start of a name like all_reduce_float_sum, or a pattern."
    ),
]
_LAST = options.count_option(1, "Look at the N newest runs.", max=_MAX_RUNS)
Last = Annotated[int, _LAST]


@history.callback(invoke_without_command=True)
def _without_subcommand(
    context: typer.Context, last: Annotated[int | None, _LAST] = None, as_json: options.Json = False
) -> None:
    """Show stored runs, their trends and their tests. Alone, it lists the newest runs."""
    if context.invoked_subcommand is None:
        list_(last or _LISTED, as_json=as_json)
    elif as_json or last:
        raise UsageError(f"put the options after {context.invoked_subcommand!r}")


@history.command("list")
def list_(
    last: Last = _LISTED,
    command: Annotated[
        str | None, typer.Option(metavar="NAME", help="List only runs of this command.")
    ] = None,
    verdict: Annotated[
        Literal["passed", "failed", "no_verdict", "interrupted"] | None,
        typer.Option(case_sensitive=False, help="List only runs with this verdict."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List runs, the newest first."""
    from ringcheck.report.history import run_lines
    from ringcheck.store.history import HISTORY
    from ringcheck.store.runs import list_runs

    runs = list_runs(limit=last, command=command, verdict=verdict)
    none = f"{HISTORY.path} has no {'such ' if command or verdict else ''}runs"
    _show(run_lines(runs) if runs else [none], as_json, runs=runs)


@history.command()
def trend(
    series: SeriesPattern = "*",
    size: Annotated[
        int | None,
        options.size_option("Show the size nearest to this.  [default: the largest]", "--size"),
    ] = None,
    last: Last = 100,
    as_json: options.Json = False,
) -> None:
    """Show the time of one size from run to run."""
    from ringcheck.report.history import trend_lines
    from ringcheck.report.terminal import make_console
    from ringcheck.store.trends import load_trend

    trends = [load_trend(found, found.nearest_size(size), last) for found in _matching(series)]
    ascii_only = make_console().options.ascii_only
    lines = (line for each in trends for line in (*trend_lines(each, ascii_only=ascii_only), ""))
    _show(lines, as_json, trends=trends)


@history.command()
def changes(series: SeriesPattern = "*", last: Last = 100, as_json: options.Json = False) -> None:
    """Name the runs in which a time changed and stayed so."""
    from ringcheck.analysis.steps import MIN_VALUES
    from ringcheck.report.history import change_line, series_heading
    from ringcheck.store.trends import can_show_change, changes_by_run

    lines: list[Any] = []
    found, short = [], 0
    for each in _matching(series):
        short += not can_show_change(each, last)
        if groups := changes_by_run(each, last):
            lines += [series_heading(each.key), *map(change_line, groups), ""]
        found.append({"id": each.id, "series": each.key, "changes": [*chain(*groups)]})
    if not lines and (judged := len(found) - short):
        lines.append(f"no lasting change in {counted(judged, 'series', 'series')}")
    if short:
        few = f"{counted(short, 'series has', 'series have')} fewer than {MIN_VALUES} runs"
        lines.append(f"{few}, too few to show a change")
    _show(lines, as_json, series=found)


@history.command()
def flaky(last: Last = 50, as_json: options.Json = False) -> None:
    """List tests that passed only on a retry, or that fail on and off."""
    from ringcheck.report.history import flaky_lines
    from ringcheck.store.flaky import find_flaky_tests
    from ringcheck.store.tested import count_test_runs

    tests, none = find_flaky_tests(last), "no stored run has tests, so none can be called flaky"
    if runs := count_test_runs(last):
        none = f"no flaky tests in {counted(runs, 'stored run')}"
    _show(flaky_lines(tests) if tests else [none], as_json, tests=tests)


@history.command("test")
def show_test(
    name: Annotated[
        str, typer.Argument(metavar="TEST", help="A test's name, a part of it, or a pattern.")
    ],
    branch: Annotated[
        str | None,
        typer.Option(metavar="NAME", parser=options.git_name, help="Look only at this branch."),
    ] = None,
    last: Last = 50,
    as_json: options.Json = False,
) -> None:
    """Show one test from run to run, and the commit at which it last passed."""
    from ringcheck.report.history import timeline_lines
    from ringcheck.store.history import HISTORY
    from ringcheck.store.timelines import find_timelines
    from ringcheck.suites.selection import glob

    found = find_timelines(name, glob(f"*{name}*").match, last, branch)
    if not found:
        runs = f"the last {counted(last, 'run')}" + (f" on {branch}" if branch else "")
        raise UsageError(f"{HISTORY.path} has no test like {name!r} in {runs}")
    _show((line for each in found for line in (*timeline_lines(each), "")), as_json, tests=found)


history.command("import")(history_upkeep.import_runs)
history.command()(history_upkeep.prune)
history.command()(history_upkeep.pin)
history.command()(history_upkeep.unpin)


def _matching(pattern: str) -> list["StoredSeries"]:
    from ringcheck.report.terminal import print_lines, warning_line
    from ringcheck.store.history import HISTORY
    from ringcheck.store.trends import list_series

    every = list_series()
    if not every:
        raise UsageError(
            f"{HISTORY.path} has no benchmark figures; run `ringcheck bench` without --share-gpu, "
            "or `ringcheck history import` on old logs"
        )
    wanted = pattern.lower().replace("-", "_").replace("_perf", "")
    found = [series for series in every if fnmatchcase(series.key.name, f"{wanted}*")]
    if not found:
        raise UsageError(unknown_name("series", pattern, (repr(s.key.name)[1:-1] for s in every)))
    if any(series.key.name.startswith("unknown_") for series in found):
        doubt = "series named unknown_* may mix collectives; prune them, and import the logs again"
        print_lines([warning_line(doubt)], stderr=True)
    return found


def _show(lines: Iterable[Any], as_json: bool, **document: object) -> None:
    from ringcheck.model.store.history import FORMAT
    from ringcheck.report.json import print_json
    from ringcheck.report.terminal import print_lines

    if as_json:
        print_json({"format": FORMAT, **document})
    else:
        print_lines(lines)
