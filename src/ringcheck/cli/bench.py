"""`ringcheck bench`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ringcheck.cli import options
from ringcheck.cli.settings import Config
from ringcheck.model.collectives import COLLECTIVES, OPS, parse_collective, parse_op
from ringcheck.model.dtypes import DTYPES, parse_dtype
from ringcheck.model.units import counted, format_size

if TYPE_CHECKING:
    from ringcheck.bench.builtin import BuiltinBench

_MOST_RANKS = 1 << 16


def _count(least: int, help: str, most: int | None = None) -> Any:
    return typer.Option(metavar="N", min=least, max=most, help=help)


def bench(
    collectives: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[COLLECTIVE]...",
            help=f"{', '.join(COLLECTIVES)}, or all.  [default: all_reduce]",
        ),
    ] = None,
    engine: Annotated[
        Literal["auto", "nccl", "rccl", "mpi"],
        typer.Option(case_sensitive=False, help="The library to call."),
    ] = "auto",
    min_bytes: Annotated[
        int | None,
        typer.Option(metavar="SIZE", parser=options.size, help="The first size.  [default: 8]"),
    ] = None,
    max_bytes: Annotated[
        int | None,
        typer.Option(
            metavar="SIZE",
            parser=options.size,
            help="No size is larger.  [default: 1G; 4M on a shared GPU; 16M with MPI]",
        ),
    ] = None,
    step_factor: Annotated[int, _count(2, "Each size is this many times the one before.")] = 2,
    dtype: Annotated[
        list[str] | None,
        typer.Option(metavar="TYPES", help=f"{', '.join(DTYPES)}, or all.  [default: float]"),
    ] = None,
    op: Annotated[
        list[str] | None,
        typer.Option(metavar="OPS", help=f"{', '.join(OPS)}, or all.  [default: sum]"),
    ] = None,
    iters: Annotated[int, _count(1, "Timed calls at each size.")] = 20,
    warmup_iters: Annotated[int, _count(0, "Calls at each size before any is timed.")] = 1,
    cycles: Annotated[int, _count(1, "Times to run through the sizes.")] = 1,
    graph_launches: Annotated[
        int, _count(0, "Capture the calls in a CUDA or HIP graph, and replay it this often.")
    ] = 0,
    rank_time: Annotated[
        Literal["average", "slowest", "fastest", "first"],
        typer.Option(case_sensitive=False, help="Which of the ranks' times to report."),
    ] = "average",
    ranks: Annotated[
        int | None, _count(1, "How many ranks.  [default: one a GPU, at least 2]", _MOST_RANKS)
    ] = None,
    ranks_per_process: Annotated[int, _count(1, "GPUs that one process drives.", _MOST_RANKS)] = 1,
    share_gpu: Annotated[
        bool, typer.Option("--share-gpu", help="Put a host's ranks on one GPU: a functional check.")
    ] = False,
    library: options.Library = None,
    hostfile: options.Hostfile = None,
    launcher: options.Launcher = "auto",
    launcher_args: options.LauncherArgs = None,
    env: options.Env = None,
    timeout: Annotated[
        float,
        typer.Option(
            metavar="SECONDS",
            callback=options.check_seconds,
            help="How long one size may take before it counts as a hang.",
        ),
    ] = 180,
    out: options.Out = None,
    as_json: options.Json = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Print the table of every type and operation.")
    ] = False,
    dry_run: options.DryRun = False,
    allow_empty: options.AllowEmpty = False,
    _config: Config = None,
) -> None:
    """Measure collectives and check their values."""
    import msgspec

    from ringcheck.bench.builtin import BuiltinBench
    from ringcheck.bench.engine_setup import EngineChoice, set_up
    from ringcheck.bench.matrix import Matrix
    from ringcheck.cli.execute import describe_run, execute
    from ringcheck.host.gpus import detect_gpus
    from ringcheck.model.benchmarks import Timing
    from ringcheck.report.console import BenchmarkTables

    matrix = Matrix(
        collectives=options.parse_names(
            collectives or ["all_reduce"], parse_collective, COLLECTIVES
        ),
        dtypes=options.parse_names(dtype or ["float"], parse_dtype, DTYPES),
        ops=options.parse_names(op or ["sum"], parse_op, OPS),
        min_bytes=min_bytes,
        max_bytes=max_bytes,
        step_factor=step_factor,
        cycles=cycles,
        timing=Timing(
            iters=iters,
            warmup_iters=warmup_iters,
            graph_launches=graph_launches,
            rank_time=rank_time,
        ),
    )
    launch = options.launch_options(hostfile, launcher, launcher_args, library, env)
    inventory = detect_gpus(launch.full_env)
    choice = EngineChoice(None if engine == "auto" else engine, ranks, ranks_per_process, share_gpu)
    plan = BuiltinBench(set_up(choice, launch, inventory), matrix, timeout)
    if dry_run:
        print(*_describe(plan), sep="\n")
        return
    settings = msgspec.to_builtins(matrix) | {
        "engine": plan.setup.engine,
        "ranks": plan.setup.ranks,
        "ranks_per_process": plan.setup.ranks_per_process,
        "launcher": plan.setup.launcher.name,
    }
    execute(
        plan,
        describe_run("bench", inventory.gpus, launch.env, settings),
        view=lambda console, progress: BenchmarkTables(console, progress, verbose=verbose),
        out=out,
        as_json=as_json,
        allow_empty=allow_empty,
    )


def _describe(plan: "BuiltinBench") -> Iterator[str]:
    setup = plan.setup
    sizes = plan.matrix.sizes(setup.default_max_bytes)
    sharing = " sharing one GPU" if setup.share_gpu else ""
    yield f"engine   {setup.engine} on {counted(setup.ranks, 'rank')}{sharing}"
    if setup.library:
        yield f"library  {setup.library}"
    yield f"sizes    {len(sizes)}, from {format_size(sizes[0])} to {format_size(sizes[-1])}"
    for operation in plan.matrix.operations():
        yield f"case     {operation.id}"
    for command in setup.launcher.wrap(setup.command, setup.placement):
        yield f"command  {command.shell_line()}"
