"""`ringcheck bench`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from ringcheck.cli.against import AgainstOptions
from ringcheck.cli.baseline import BaselineOptions
from ringcheck.cli.bench_options import Collectives, EngineOptions, MatrixOptions
from ringcheck.cli.compare_options import CriteriaOptions
from ringcheck.cli.groups import with_groups
from ringcheck.cli.options import RunFlags
from ringcheck.cli.settings import Config
from ringcheck.model.errors import UsageError
from ringcheck.model.units import counted, format_size

if TYPE_CHECKING:
    from ringcheck.bench.request import Bench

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
    what: MatrixOptions,
    how: EngineOptions,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Print the table of every type and operation.")
    ] = False,
    versus: AgainstOptions,
    gate: BaselineOptions,
    criteria: CriteriaOptions,
    run: RunFlags,
    config: Config = None,
) -> None:
    """Measure collectives and check their values.

    With --bin-dir, arguments after -- go to the binaries.
    """
    from ringcheck.bench.request import prepare
    from ringcheck.cli.bench_config import apply_config
    from ringcheck.cli.execute import describe_run, execute
    from ringcheck.host.gpus import detect_gpus
    from ringcheck.report.console import BenchmarkTables

    request = replace(how.request(what.matrix(collectives)), extra_args=context.meta[_EXTRA_ARGS])
    inventory = detect_gpus(request.launch.full_env)
    request = apply_config(request, config, inventory)
    prepared = prepare(request, inventory)
    duel = versus.plan(prepared, request, inventory, criteria)
    if duel and gate.baseline:
        raise UsageError("--against and --baseline each name a baseline; give one of them")
    plan = duel.run if duel else gate.gated(prepared.measure, criteria, run.publish)
    if run.dry_run:
        print(*describe_bench(prepared), *([duel.describe()] if duel else []), sep="\n")
        return
    settings = {**bench_settings(prepared), "arguments": " ".join(request.extra_args)}
    execute(
        plan,
        describe_run("bench", inventory.gpus, request.launch.env, settings),
        run,
        view=lambda console, progress: BenchmarkTables(console, progress, verbose=verbose),
    )


def bench_settings(prepared: "Bench") -> dict[str, Any]:
    import msgspec

    setup = prepared.setup
    return {
        **msgspec.to_builtins(prepared.matrix),
        "engine": setup.engine,
        "ranks": setup.ranks,
        "ranks_per_process": setup.ranks_per_process,
        "launcher": setup.launcher.name,
    }


def describe_bench(prepared: "Bench") -> Iterator[str]:
    setup = prepared.setup
    sizes = prepared.matrix.sizes(setup.default_max_bytes)
    sharing = " sharing one GPU" if setup.share_gpu else ""
    yield f"engine   {setup.engine} on {counted(setup.ranks, 'rank')}{sharing}"
    if setup.library:
        yield f"library  {setup.library}"
    yield f"sizes    {len(sizes)}, from {format_size(sizes[0])} to {format_size(sizes[-1])}"
    for cases, command in prepared.launches():
        yield from (f"case     {case}" for case in cases)
        for launched in setup.launcher.wrap(command, setup.placement):
            yield f"command  {launched.shell_line()}"
