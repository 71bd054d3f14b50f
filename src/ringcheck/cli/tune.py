"""`ringcheck tune`."""

from pathlib import Path
from typing import Annotated

import typer

from ringcheck.cli import options
from ringcheck.cli.bench_options import EngineFlags, MatrixFlags
from ringcheck.cli.groups import with_groups
from ringcheck.cli.settings import Config
from ringcheck.model.bench.collectives import parse_collective
from ringcheck.model.errors import UsageError
from ringcheck.model.run.tuning import TUNABLE


def _parse_tunable(name: str) -> str:
    if (collective := parse_collective(name)) not in TUNABLE:
        raise UsageError(f"{name} has no algorithm to choose; tune one of: {', '.join(TUNABLE)}")
    return collective


@with_groups
def tune(
    *,
    collectives: Annotated[
        list[str] | None,
        options.names_parameter(
            typer.Argument, "COLLECTIVE", _parse_tunable, TUNABLE, "all_reduce"
        ),
    ] = None,
    budget: Annotated[float, options.seconds_option("How long the search may take.")] = 600,
    tuner_plugin: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Verify the result with this build of the plugin."),
    ] = None,
    what: MatrixFlags,
    how: EngineFlags,
    run: options.RunFlags,
    config: Config = None,
) -> None:
    """Find the best algorithm, protocol and channel count for each size."""
    from ringcheck.cli.execute import execute
    from ringcheck.experiments.tune.plan import plan_tuning

    request = how.request(what.matrix(collectives))
    execute(plan_tuning(request, budget, tuner_plugin and tuner_plugin.expanduser()), run)
