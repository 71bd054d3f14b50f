"""The subcommands of `ringcheck history` that change it."""

from datetime import datetime, timedelta, timezone
from typing import Annotated

import typer

from ringcheck.cli import options
from ringcheck.model.errors import UsageError
from ringcheck.model.units import counted, first_few

Run = Annotated[str, typer.Argument(metavar="RUN", help="A run id, a run directory or a log.")]


def import_runs(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH...", help="Run directories, logs, JUnit files or folders."),
    ],
    env: Annotated[
        list[str] | None,
        typer.Option(metavar="K=V", help="A variable that the logs were made with. Repeatable."),
    ] = None,
    ranks_per_process: Annotated[
        int, options.count_option(1, "The -g that the logs were made with.", max=1 << 16)
    ] = 1,
) -> None:
    """Store runs and logs from elsewhere. A log is dated by its file."""
    from ringcheck.model.launch.environment import tuning_variables
    from ringcheck.report.terminal import print_lines, warning_line
    from ringcheck.results.history import import_all

    done = import_all(paths, tuning_variables(options.parse_env(env)), ranks_per_process)
    parts = [f"imported {counted(sum(done.new), 'run')}"]
    parts += [f"{done.new.count(False):,} already stored"] if not all(done.new) else []
    parts += [f"{counted(len(done.empty), 'file')} without results"] if done.empty else []
    print("; ".join(parts))
    if done.empty:
        print_lines([warning_line(f"no results in {first_few(done.empty, 20)}")], stderr=True)
    if done.refusals:
        raise UsageError("\nringcheck: ".join(done.refusals))
    if not done.new:
        raise UsageError("found no results; name run directories, benchmark logs or JUnit files")


def prune(
    older_than: Annotated[
        int | None,
        options.count_option(0, "Delete only runs older than this.", max=100_000, metavar="DAYS"),
    ] = None,
    keep: Annotated[
        int | None, options.count_option(0, "Keep the N newest runs.", max=1 << 60)
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count what would be deleted, and stop.")
    ] = False,
) -> None:
    """Delete old runs. Pinned runs and run directories stay."""
    from ringcheck.store.history import HISTORY
    from ringcheck.store.runs import prune_runs

    if older_than is None and keep is None:
        raise UsageError("say what to delete, with --older-than DAYS, --keep N or both")
    before = None if older_than is None else datetime.now(timezone.utc) - timedelta(older_than)
    count = prune_runs(before=before, keep=keep or 0, dry_run=dry_run)
    print(f"{'would delete' if dry_run else 'deleted'} {counted(count, 'run')}")
    if count and not dry_run:
        HISTORY.compact()


def pin(run: Run) -> None:
    """Make a run the baseline of all that it measured.

    Slow decay cannot move a pinned baseline, as it does the last good runs.
    """
    from ringcheck.report.history import series_heading
    from ringcheck.report.terminal import print_lines
    from ringcheck.results.history import id_in_history
    from ringcheck.store.baselines import pin_run

    id = id_in_history(run)
    print_lines([f"{id} is now the baseline of:", *map(series_heading, pin_run(id))])


def unpin(run: Run) -> None:
    """Go back to the last good runs as the baseline."""
    from ringcheck.report.terminal import print_lines
    from ringcheck.results.history import id_in_history
    from ringcheck.store.baselines import unpin_run

    id = id_in_history(run)
    print_lines([f"{id} is no longer pinned" if unpin_run(id) else f"{id} was not pinned"])
