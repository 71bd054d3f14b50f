"""`ringcheck check`."""

import secrets
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from ringcheck.cli.bench_options import RankFlags, message_size_option
from ringcheck.cli.groups import with_groups
from ringcheck.cli.options import RunFlags, count_option, seconds_option
from ringcheck.cli.settings import Config

_SEEDS_DRAWN = 1_000_000


@with_groups
def check(
    *,
    context: typer.Context,
    seconds: Annotated[
        float,
        seconds_option("How long to search. Shrinking a fault comes on top."),
    ] = 60,
    seed: Annotated[
        int | None,
        count_option(
            0, "The same seed gives the same programs.  [default: a new one]", max=2**63 - 1
        ),
    ] = None,
    max_bytes: Annotated[
        int | None,
        message_size_option("The largest buffer. Above 2G, counts pass 2^31.  [default: 32M]"),
    ] = None,
    replay: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Run a saved program (repro1.json) in place of a search."
        ),
    ] = None,
    known_failures: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Areas and faults that may fail, with the reasons."),
    ] = None,
    where: RankFlags,
    timeout: Annotated[
        float | None,
        seconds_option(
            "How long a small call may take before it counts as a hang.  "
            "[default: 10, or five times the start-up]"
        ),
    ] = None,
    run: RunFlags,
    config: Config = None,
) -> None:
    """Search a library for bugs, with calls that ringcheck invents.

    Each fault is shrunk to one line, and gets a reproducer in C.
    """
    from ringcheck.check.request import CheckRequest, prepare
    from ringcheck.cli.execute import execute
    from ringcheck.report.check import FaultLines

    replay = replay and replay.expanduser()
    if replay and run.out and replay.resolve().parent == run.out.expanduser().resolve():
        run = replace(run, out=Path(f"{replay.resolve().parent}-replay"))  # or it would be removed
    request = CheckRequest(
        choice=where.choice(),
        launch=where.launch.resolve(),
        seconds=seconds,
        seed=secrets.randbelow(_SEEDS_DRAWN) if seed is None else seed,
        max_bytes=max_bytes,
        timeout=timeout,
        known_failures=known_failures and known_failures.expanduser(),
        replay=replay,
    )
    if context.obj:  # `bisect` takes the work, to run it on each build
        context.obj(request)
        return
    execute(prepare(request), run, FaultLines)
