"""`ringcheck bench`."""

from dataclasses import replace
from typing import Any

import typer
from typer.core import TyperCommand

from ringcheck.cli.against import AgainstFlags
from ringcheck.cli.baseline import BaselineFlags
from ringcheck.cli.bench_options import Collectives, EngineFlags, MatrixFlags
from ringcheck.cli.compare_options import CriteriaFlags
from ringcheck.cli.groups import with_groups
from ringcheck.cli.options import RunFlags, Verbose
from ringcheck.cli.settings import Config, typed_options
from ringcheck.model.errors import UsageError

_EXTRA_ARGS = "extra_args"


class BenchCommand(TyperCommand):
    """Keeps what follows `--` apart from the collectives."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta[_EXTRA_ARGS] = tuple(args[end + 1 :])
        return super().parse_args(ctx, args[:end])


@with_groups
def bench(
    *,
    context: typer.Context,
    collectives: Collectives = None,
    what: MatrixFlags,
    how: EngineFlags,
    verbose: Verbose = False,
    against: AgainstFlags,
    gate: BaselineFlags,
    criteria: CriteriaFlags,
    run: RunFlags,
    config: Config = None,
) -> None:
    """Measure collectives and check their values.

    With --bin-dir, arguments after -- go to the binaries.
    """
    from ringcheck.bench.config import apply_config
    from ringcheck.bench.describe import bench_settings, describe_bench
    from ringcheck.bench.request import prepare
    from ringcheck.cli.execute import describe_run, execute, print_plan
    from ringcheck.host.gpus.inventory import detect_gpus
    from ringcheck.report.console import BenchmarkTables

    request = replace(how.request(what.matrix(collectives)), extra_args=context.meta[_EXTRA_ARGS])
    inventory = detect_gpus(request.launch.full_env)
    request = apply_config(request, config, inventory)
    prepared = prepare(request, inventory)
    comparison = against.plan(prepared, request, inventory, criteria)
    if comparison and gate.baseline:
        raise UsageError("--against and --baseline each name a baseline; give one of them")
    typed = typed_options(context)
    if not comparison and typed & vars(against.blocks).keys():
        raise UsageError("--launches and --seed need --against; --cycles repeats within a launch")
    if not (comparison or gate.baseline) and typed & vars(criteria).keys():
        raise UsageError("--margin, --sensitivity and --tolerance need --against or --baseline")
    plan = comparison.run if comparison else gate.gated(prepared.measure, criteria, run.publish)
    if run.dry_run:
        print_plan(
            [*describe_bench(prepared), *([comparison.describe()] if comparison else [])], run
        )
        return
    settings = {**bench_settings(prepared), "arguments": " ".join(request.extra_args)}
    execute(
        plan,
        describe_run("bench", inventory.gpus, request.launch.env, settings),
        run,
        view=lambda console, progress: BenchmarkTables(console, progress, verbose=verbose),
    )
