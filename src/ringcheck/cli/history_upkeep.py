"""The subcommands of `ringcheck history` that change it."""

from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Annotated

import typer

from ringcheck.cli import options
from ringcheck.model.errors import UsageError
from ringcheck.model.units import counted

Run = Annotated[str, typer.Argument(metavar="RUN", help="A run id or a run directory.")]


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
        int,
        typer.Option(metavar="N", min=1, max=1 << 16, help="The -g that the logs were made with."),
    ] = 1,
) -> None:
    """Store runs and logs from elsewhere. A log is dated by its file."""
    from ringcheck.model.launch.environment import tuning_variables
    from ringcheck.store.database import StoreError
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
        except StoreError:
            raise
        except UsageError as error:  # one bad file must not cost the others
            refusals.append(str(error))
    parts = [f"imported {counted(sum(stored), 'run')}"]
    parts += [f"{stored.count(False):,} already stored"] if not all(stored) else []
    parts += [f"{counted(empty, 'file')} without results"] if empty else []
    print("; ".join(parts))
    if refusals:
        raise UsageError("\nringcheck: ".join(refusals))
    if not stored:
        raise UsageError("found no results; name run directories, benchmark logs or JUnit files")


def prune(
    older_than: Annotated[
        int | None,
        typer.Option(metavar="DAYS", min=0, max=100_000, help="Delete only runs older than this."),
    ] = None,
    keep: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=1 << 60, help="Keep the N newest runs.")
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
    from ringcheck.store.baselines import pin_run

    id = _stored_id(run)
    print_lines([f"{id} is now the baseline of:", *map(series_heading, pin_run(id))])


def unpin(run: Run) -> None:
    """Go back to the last good runs as the baseline."""
    from ringcheck.report.terminal import print_lines
    from ringcheck.store.baselines import unpin_run

    id = _stored_id(run)
    print_lines([f"{id} is no longer pinned" if unpin_run(id) else f"{id} was not pinned"])


def _stored_id(run: str) -> str:
    from ringcheck.formats.record import load_run
    from ringcheck.store.runs import store_run

    path = Path(run).expanduser()
    return store_run(load_run(path)).id if path.is_dir() else run
