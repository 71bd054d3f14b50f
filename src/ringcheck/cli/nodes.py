"""`ringcheck nodes`."""

from typing import Annotated, Any

import typer

from ringcheck.cli import options
from ringcheck.cli.bench_options import EngineOptions, MatrixOptions
from ringcheck.cli.compare_options import percent
from ringcheck.cli.groups import with_groups
from ringcheck.cli.settings import Config
from ringcheck.model.collectives import parse_collective
from ringcheck.model.errors import UsageError

_CYCLES = 3


def _check_floor(floor: float | None) -> float | None:
    if floor is not None and not 0 < floor < 1e9:
        raise typer.BadParameter("give a bus bandwidth in GB/s, above 0")
    return floor


def _floor(help: str) -> Any:
    return typer.Option(metavar="GB/S", callback=_check_floor, help=help)


@with_groups
def nodes(
    *,
    logs: Annotated[
        list[str] | None, typer.Argument(metavar="LOG", help="With --from: files or folders.")
    ] = None,
    from_logs: Annotated[
        bool, typer.Option("--from", help="Judge these nccl-tests logs, and launch nothing.")
    ] = False,
    all_pairs: Annotated[
        bool, typer.Option("--all-pairs", help="Try every pair, to find every bad link.")
    ] = False,
    tolerance: Annotated[
        float | None,
        typer.Option(
            metavar="PERCENT",
            parser=percent,
            help="Further below the fleet than this is slow.  [default: 10%]",
        ),
    ] = None,
    floor: Annotated[float | None, _floor("The least bus bandwidth of a pair.")] = None,
    floor_alone: Annotated[float | None, _floor("The least of a host alone.")] = None,
    collective: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", parser=parse_collective, help="What to measure.  [default: all_reduce]"
        ),
    ] = None,
    size: Annotated[
        int | None,
        options.size_option("The message size.  [default: 1G; 16M with MPI]", "--size"),
    ] = None,
    iters: Annotated[int, typer.Option(metavar="N", min=1, help="Timed calls in a cycle.")] = 20,
    parallel: Annotated[
        int, typer.Option(metavar="N", min=1, max=1 << 16, help="The most launches at a time.")
    ] = 64,
    how: EngineOptions,
    run: options.RunFlags,
    config: Config = None,
) -> None:
    """Find the bad hosts and links of a host file or a Slurm allocation."""
    import msgspec

    from ringcheck.cli.execute import describe_run, execute
    from ringcheck.experiments.nodes.plan import NodesPlan
    from ringcheck.experiments.nodes.stored import load_trials
    from ringcheck.experiments.nodes.trials import prepare_trials
    from ringcheck.host.gpus import detect_gpus
    from ringcheck.model.fleet import DEFAULT_TOLERANCE, Standards
    from ringcheck.report.plain import plain

    if bool(logs) != from_logs:
        raise UsageError(
            "logs go with --from, as in `nodes --from logs/`; hosts go in a --hostfile"
        )
    if tolerance is not None and not 0 < tolerance < 1:
        raise UsageError("--tolerance must lie between 0% and 100%")
    if size == 0:
        raise UsageError("--size must be at least 1")
    standards = Standards(
        tolerance=tolerance or DEFAULT_TOLERANCE, floor=floor, floor_alone=floor_alone
    )
    settings = msgspec.to_builtins(standards)
    if logs:
        try:
            stored = load_trials(logs, standards, collective, size)
        except UsageError as error:
            raise UsageError(plain(str(error))) from None
        if run.dry_run:
            print(f"hosts    {len(stored.hosts):,}\ntrial    {plain(stored.measured)}")
            return
        execute(stored.run, describe_run("nodes", (), {}, settings), run)

    cycles = 1 if how.bin_dir else _CYCLES  # older binaries cannot repeat
    what = MatrixOptions(max_bytes=size, iters=iters, cycles=cycles)
    request = how.request(what.matrix([collective] if collective else None))
    inventory = detect_gpus(request.launch.full_env)
    plan = NodesPlan(prepare_trials(request, inventory), standards, all_pairs, parallel)
    if run.dry_run:
        print(*plan.describe(), sep="\n")
        return
    setup = plan.trials.pair.setup
    settings |= {"all_pairs": all_pairs, "engine": setup.engine, "launcher": setup.launcher.name}
    info = describe_run("nodes", inventory.gpus, request.launch.env, settings)
    execute(plan.run, info, run)
