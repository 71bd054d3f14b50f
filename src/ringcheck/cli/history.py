"""`ringcheck history` and its subcommands."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ringcheck.cli import options
from ringcheck.model.errors import UsageError, unknown_name
from ringcheck.model.units import counted

if TYPE_CHECKING:
    from ringcheck.store.trends import StoredSeries

history = typer.Typer(rich_markup_mode=None)

_LISTED = 20
_MOST = 10_000  # runs in one view: finding a trend's steps takes quadratic time


def _last(help: str = "How many of the newest runs to look at.") -> Any:
    return typer.Option(metavar="N", min=1, max=_MOST, help=help)


Series = Annotated[
    str,
    typer.Argument(
        metavar="SERIES", help="The start of a name like all_reduce_float_sum, or a pattern."
    ),
]
Listed = Annotated[int, _last("How many runs to list.")]
Run = Annotated[str, typer.Argument(metavar="RUN", help="A run id or a run directory.")]


@history.callback(invoke_without_command=True)
def _without_subcommand(
    context: typer.Context, last: Listed = _LISTED, as_json: options.Json = False
) -> None:
    """Show stored runs, their trends and flaky tests. Alone, it lists the newest runs."""
    if context.invoked_subcommand is None:
        list_(last, as_json=as_json)
    elif as_json or last != _LISTED:
        raise UsageError(f"put the options after {context.invoked_subcommand!r}")


@history.command("list")
def list_(
    last: Listed = _LISTED,
    command: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only runs of bench, test, ...")
    ] = None,
    verdict: Annotated[
        Literal["passed", "failed", "no_verdict", "interrupted"] | None,
        typer.Option(case_sensitive=False, help="Only runs with this verdict."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List runs, the newest first."""
    from ringcheck.report.history import run_lines
    from ringcheck.store.database import history_path
    from ringcheck.store.runs import list_runs

    runs = list_runs(limit=last, command=command and ascii(command)[1:-1], verdict=verdict)
    if as_json:
        _print_json(runs=runs)
    else:
        _print(run_lines(runs) if runs else [f"no such runs in {history_path()}"])


@history.command()
def trend(
    series: Series = "*",
    size: Annotated[
        int | None,
        typer.Option(
            "--size",
            metavar="SIZE",
            parser=options.size,
            help="Or the nearest.  [default: the largest]",
        ),
    ] = None,
    last: Annotated[int, _last()] = 100,
    as_json: options.Json = False,
) -> None:
    """Show the time of one size from run to run."""
    from ringcheck.report.history import trend_lines
    from ringcheck.report.terminal import make_console
    from ringcheck.store.trends import load_trend

    trends = [load_trend(found, found.nearest_size(size), last) for found in _matching(series)]
    if as_json:
        _print_json(trends=trends)
        return
    for found in trends:
        _print([*trend_lines(found, ascii_only=make_console().options.ascii_only), ""])


@history.command()
def changes(
    series: Series = "*", last: Annotated[int, _last()] = 100, as_json: options.Json = False
) -> None:
    """Name the runs in which any size became slower or faster, and stayed so."""
    from ringcheck.report.history import change_line, series_heading
    from ringcheck.store.trends import changes_by_run

    found = [(each, changes_by_run(each, last)) for each in _matching(series)]
    if as_json:
        _print_json(
            series=[
                {"id": each.id, "series": each.key, "changes": [c for g in groups for c in g]}
                for each, groups in found
            ]
        )
    elif not any(groups for _, groups in found):
        _print([f"no lasting change in {counted(len(found), 'series', 'series')}"])
    for each, groups in () if as_json else found:
        if groups:
            _print([series_heading(each.key), *map(change_line, groups), ""])


@history.command()
def flaky(last: Annotated[int, _last()] = 50, as_json: options.Json = False) -> None:
    """List tests that passed only on a retry, or that fail on and off."""
    from ringcheck.report.history import flaky_lines
    from ringcheck.store.flaky import find_flaky_tests

    tests = find_flaky_tests(last)
    if as_json:
        _print_json(tests=tests)
    else:
        _print(flaky_lines(tests) if tests else ["no flaky tests in the stored runs"])


@history.command("import")
def import_(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH...", help="Run directories, logs, JUnit files, or folders."),
    ],
    env: Annotated[
        list[str] | None,
        typer.Option(metavar="K=V", help="A variable that the logs were made with. Repeatable."),
    ] = None,
    ranks_per_process: Annotated[
        int, typer.Option(metavar="N", min=1, max=1 << 16, help="The -g that they were made with.")
    ] = 1,
) -> None:
    """Store runs and logs from elsewhere. A log is dated by its file."""
    from ringcheck.model.environment import tuning_variables
    from ringcheck.report.plain import plain
    from ringcheck.store.database import HistoryError
    from ringcheck.store.imports import find_sources, read_source
    from ringcheck.store.runs import store_run

    variables = tuning_variables(options.parse_env(env))
    stored, empty, refusals = [], 0, []
    for path in find_sources(paths):
        try:
            if result := read_source(path, variables, ranks_per_process):
                stored.append(store_run(result).new)
            else:
                empty += 1
        except HistoryError:
            raise
        except UsageError as error:  # one bad file must not cost the others
            refusals.append(plain(str(error)))
    parts = [f"imported {counted(sum(stored), 'run')}"]
    parts += [f"{stored.count(False):,} already stored"] if not all(stored) else []
    parts += [f"{counted(empty, 'file')} without results"] if empty else []
    print("; ".join(parts))
    if refusals or not stored:
        raise UsageError("\nringcheck: ".join(refusals) or "found no run, table or test result")


@history.command()
def prune(
    older_than: Annotated[
        int | None,
        typer.Option(metavar="DAYS", min=0, max=100_000, help="Delete only runs older than this."),
    ] = None,
    keep: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=1 << 60, help="Keep the N newest runs.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
) -> None:
    """Delete old runs from the history. Pinned runs and run directories stay."""
    from datetime import datetime, timedelta, timezone

    from ringcheck.store.database import compact
    from ringcheck.store.runs import prune_runs

    if older_than is None and keep is None:
        raise UsageError("say what to delete, with --older-than DAYS, --keep N or both")
    before = None if older_than is None else datetime.now(timezone.utc) - timedelta(older_than)
    count = prune_runs(before=before, keep=keep or 0, dry_run=dry_run)
    print(f"{'would delete' if dry_run else 'deleted'} {counted(count, 'run')}")
    if count and not dry_run:
        compact()


@history.command()
def pin(run: Run) -> None:
    """Make a run the baseline of all that it measured, so that slow decay cannot move it."""
    from ringcheck.report.history import series_heading
    from ringcheck.store.baselines import pin_run

    id = _stored_id(run)
    keys = pin_run(id)
    _print([f"{id} is now the baseline of:", *map(series_heading, keys)])


@history.command()
def unpin(run: Run) -> None:
    """Go back to the last good runs as the baseline."""
    from ringcheck.store.baselines import unpin_run

    id = _stored_id(run)
    _print([f"{id} is no longer pinned" if unpin_run(id) else f"{id} was not pinned"])


def _stored_id(run: str) -> str:
    from pathlib import Path

    from ringcheck.formats.record import load_run
    from ringcheck.store.runs import store_run

    path = Path(run).expanduser()
    return store_run(load_run(path)).id if path.is_dir() else run


def _matching(pattern: str) -> list["StoredSeries"]:
    from ringcheck.store.database import history_path
    from ringcheck.store.trends import list_series

    every = list_series()
    if not every:
        raise UsageError(
            f"{history_path()} has no benchmark figures; those of a shared GPU are not tracked"
        )
    wanted = pattern.lower().replace("-", "_").replace("_perf", "")
    found = [series for series in every if fnmatchcase(series.key.name, f"{wanted}*")]
    if not found:
        raise UsageError(unknown_name("series", pattern, (repr(s.key.name)[1:-1] for s in every)))
    return found


def _print(lines: Iterable[object]) -> None:
    from ringcheck.report.plain import plain
    from ringcheck.report.terminal import make_console

    console = make_console()
    for line in lines:
        console.print(plain(line) if isinstance(line, str) else line)


def _print_json(**content: object) -> None:
    from ringcheck.model.history import FORMAT
    from ringcheck.report.json import print_json

    print_json({"format": FORMAT, **content})
