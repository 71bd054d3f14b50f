"""`ringcheck bench`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ringcheck.cli.bench_options import Collectives, EngineFlags, MatrixFlags
from ringcheck.cli.compare_options import AgainstFlags, CriteriaFlags
from ringcheck.cli.groups import with_groups
from ringcheck.cli.options import RunFlags, Verbose, count_option
from ringcheck.cli.settings import Config, typed_options
from ringcheck.cli.trailing_words import TrailingWordsCommand, trailing_words
from ringcheck.model.errors import UsageError

_MAX_SINGLE_CALLS = 10_000


class BenchCommand(TrailingWordsCommand):
    """Keeps what follows `--` apart from the collectives."""


@with_groups
def bench(
    *,
    context: typer.Context,
    collectives: Collectives = None,
    what: MatrixFlags,
    root: Annotated[int, count_option(0, "The root of collectives that have one.")] = 0,
    spread: Annotated[
        int,
        count_option(
            0,
            "Also time this many single calls at each size, and show their spread.",
            max=_MAX_SINGLE_CALLS,
        ),
    ] = 0,
    how: EngineFlags,
    verbose: Verbose = False,
    against: Annotated[
        Path | None,
        typer.Option(metavar="FILE_OR_DIR", help="Compare with this library, launched in turns."),
    ] = None,
    blocks: AgainstFlags,
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="last-good|RUN",
            help="Fail if slower than the last good runs, or than a run id, directory or log.",
        ),
    ] = None,
    criteria: CriteriaFlags,
    run: RunFlags,
    config: Config = None,
) -> None:
    """Measure collectives and check their values.

    alltoallv, whose counts are uneven, runs only if it is named.
    With --bin-dir, arguments after -- go to the binaries.
    """
    from ringcheck.bench.config import apply_config
    from ringcheck.bench.request import prepare
    from ringcheck.cli.execute import execute
    from ringcheck.host.gpus.inventory import detect_gpus
    from ringcheck.report.console import BenchmarkTables
    from ringcheck.runner.plan import GatedPlan, Plan

    typed = typed_options(context)
    if against and baseline:
        raise UsageError("--against and --baseline each name a baseline; give one of them")
    compares = bool(against or context.obj)  # `bisect` sets the latter
    if not compares and typed & vars(blocks).keys():
        raise UsageError(
            "--budget, --launches and --seed need --against; --cycles repeats within a launch"
        )
    if "budget" in typed and typed & {"launches", "tolerance"}:
        raise UsageError("--launches and --tolerance fix the number of launches; drop --budget")
    if not (compares or baseline) and typed & vars(criteria).keys():
        raise UsageError("--margin, --sensitivity and --tolerance need --against or --baseline")
    if {"step_factor", "step_bytes"} <= typed:
        raise UsageError("--step-factor and --step-bytes each give the step; give one of them")

    matrix = replace(what.matrix(collectives, root), single_calls=spread)
    request = replace(how.request(matrix), extra_args=tuple(trailing_words(context)))
    inventory = detect_gpus(request.launch.full_env)
    request = apply_config(request, config, inventory)
    if "budget" in typed:  # which wins over a number of launches in the settings
        blocks = replace(blocks, launches=None)
    if context.obj:  # `bisect` takes the work, to run it on each build
        context.obj(request, inventory, criteria.resolve(), blocks)
        return
    candidate = prepare(request, inventory)
    plan: Plan = candidate
    if baseline:
        from ringcheck.cli.senders import results_api
        from ringcheck.results.gate.baseline import Gate, find_named_baseline

        named = find_named_baseline(baseline)  # now, so that a mistake in its name costs no run
        plan = GatedPlan(candidate, Gate(named, results_api(run.publish), criteria.resolve()).judge)
    elif against:
        from ringcheck.experiments.against.plan import AgainstPlan, prepare_baseline

        other = prepare_baseline(against.expanduser(), candidate, request, inventory)
        plan = AgainstPlan(
            other, candidate, criteria.resolve(), blocks.launches, blocks.seed, blocks.budget
        )
    execute(plan, run, partial(BenchmarkTables, verbose=verbose))
