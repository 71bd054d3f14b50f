"""`ringcheck nodes`."""

from typing import Annotated, Any

import typer

from ringcheck.cli import options
from ringcheck.cli.bench_options import EngineFlags, MatrixFlags, message_size_option
from ringcheck.cli.compare_options import percent_option
from ringcheck.cli.completion import after_the_last_comma
from ringcheck.cli.groups import with_groups
from ringcheck.cli.options import count_option
from ringcheck.cli.settings import Config
from ringcheck.model.bench.collectives import COLLECTIVES, parse_collective
from ringcheck.model.errors import UsageError

_check_tolerance = options.above_zero("give a percentage between 0% and 100%", below=1)
_check_floor = options.above_zero("give a bus bandwidth in GB/s, above 0")


def _floor(help: str) -> Any:
    return typer.Option(metavar="GB/S", callback=_check_floor, help=help)


@with_groups
def nodes(
    *,
    logs: Annotated[
        list[str] | None, typer.Argument(metavar="LOG", help="Logs or folders of logs, for --from.")
    ] = None,
    from_logs: Annotated[
        bool, typer.Option("--from", help="Judge these nccl-tests logs, and launch nothing.")
    ] = False,
    all_pairs: Annotated[
        bool, typer.Option("--all-pairs", help="Try every pair, to find every bad link.")
    ] = False,
    tolerance: Annotated[
        float | None,
        percent_option(
            "How far below the fleet a host may be.  [default: 10%]", callback=_check_tolerance
        ),
    ] = None,
    floor: Annotated[float | None, _floor("The least bus bandwidth of a pair.")] = None,
    floor_alone: Annotated[float | None, _floor("The same of a host alone.")] = None,
    collective: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            parser=parse_collective,
            autocompletion=after_the_last_comma([*COLLECTIVES]),
            help="The collective to measure.  [default: all_reduce]",
        ),
    ] = None,
    size: Annotated[
        int | None, message_size_option("The message size.  [default: 1G; 16M with MPI]", "--size")
    ] = None,
    iters: Annotated[int, count_option(1, "Timed calls in a cycle.")] = 20,
    parallel: Annotated[int, count_option(1, "The most launches at a time.", max=1 << 16)] = 64,
    how: EngineFlags,
    run: options.RunFlags,
    config: Config = None,
) -> None:
    """Find the bad hosts and links of a host file or a Slurm allocation."""
    from ringcheck.cli.execute import execute
    from ringcheck.experiments.nodes.benches import prepare_benches
    from ringcheck.experiments.nodes.from_logs import plan_from_logs
    from ringcheck.experiments.nodes.plan import NodesPlan
    from ringcheck.model.run.fleet import DEFAULT_TOLERANCE, Standards

    if bool(logs) != from_logs:
        raise UsageError(
            "logs go with --from, as in `nodes --from logs/`; hosts go in a --hostfile"
        )
    standards = Standards(
        tolerance=tolerance or DEFAULT_TOLERANCE, floor=floor, floor_alone=floor_alone
    )
    if logs:
        execute(plan_from_logs(logs, standards, collective, size), run)
    matrix = MatrixFlags(max_bytes=size, iters=iters).matrix([collective] if collective else None)
    execute(NodesPlan(prepare_benches(how.request(matrix)), standards, all_pairs, parallel), run)
