"""`ringcheck experiment`."""

import inspect
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ringcheck.cli.bench_options import EngineFlags, MatrixFlags, parse_benchmark
from ringcheck.cli.compare_options import BlockFlags, CriteriaFlags
from ringcheck.cli.groups import with_groups
from ringcheck.cli.options import LaunchFlags, RunFlags, Verbose, count_option, names_parameter
from ringcheck.cli.settings import Config, option_defaults
from ringcheck.model.bench.collectives import COLLECTIVES
from ringcheck.model.errors import UsageError
from ringcheck.report.plain import plain

_GROUPS = (MatrixFlags, EngineFlags, LaunchFlags, BlockFlags, CriteriaFlags)
_EXPERIMENT = "ringcheck.experiment"
_SHIPPED = {"graph-search": Path(__file__).parents[1] / "experiments/experiment/graph-search.yaml"}


def _load(context: typer.Context, name: str) -> str:
    """Reads the file, and lays its `benchmark` section over the options' other defaults."""
    if context.resilient_parsing:
        return name
    from ringcheck.formats.experiment import read_experiment
    from ringcheck.formats.fields import located, match_keys

    path = Path(name).expanduser()
    if name in _SHIPPED and not path.is_file():
        path = _SHIPPED[name]
    if not path.exists():
        raise UsageError(f"{name}: no such file; give an experiment file, or {', '.join(_SHIPPED)}")
    loaded = context.meta[_EXPERIMENT] = read_experiment(path)
    fields = {field for group in _GROUPS for field in inspect.signature(group).parameters}
    allowed = sorted(f.replace("_", "-") for f in fields - {"launch"} | {"collectives", "keep_env"})
    with located(path, "benchmark"):
        match_keys(loaded.benchmark, allowed)
    settings = {key: (f"benchmark.{key}", value) for key, value in loaded.benchmark.items()}
    defaults = option_defaults(context, path, settings)
    context.default_map = {**(context.default_map or {}), **defaults}
    return name


def _check_run_id(text: str | None) -> str | None:
    if text is not None and not re.fullmatch(r"\w[\w.:+-]{0,99}", text, re.ASCII):
        raise typer.BadParameter("it names a folder, so use letters, digits and _ . : + -")
    return text


@with_groups
def experiment(
    *,
    context: typer.Context,
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE", callback=_load, help=f"An experiment file, or {', '.join(_SHIPPED)}."
        ),
    ],
    print_file: Annotated[
        bool, typer.Option("--print", help="Print the file, to copy and edit, and stop.")
    ] = False,
    collectives: Annotated[
        list[str] | None,
        names_parameter(typer.Option, "NAMES", parse_benchmark, COLLECTIVES, "all_reduce"),
    ] = None,
    what: MatrixFlags,
    iterations: Annotated[int | None, count_option(1, "The same as --iters.")] = None,
    how: EngineFlags,
    keep_env: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help="Inherited NCCL_* or RCCL_* variables to keep."),
    ] = None,
    blocks: BlockFlags,
    criteria: CriteriaFlags,
    root: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A tree with the binaries, which also takes the results."),
    ] = None,
    run_id: Annotated[
        str | None,
        typer.Option(
            metavar="ID", callback=_check_run_id, help="The run's id. Give it again to resume."
        ),
    ] = None,
    verbose: Verbose = False,
    run: RunFlags,
    config: Config = None,
) -> None:
    """Run variants of one benchmark side by side, and check what each should change."""
    loaded = context.meta[_EXPERIMENT]
    if print_file:
        from ringcheck.formats.text import read_text

        print(plain(read_text(loaded.path)), end="")
        return

    from ringcheck.cli.execute import execute
    from ringcheck.experiments.experiment.plan import ExperimentOptions, plan_experiment
    from ringcheck.report.experiment import ExperimentView

    options = ExperimentOptions(
        request=how.request(replace(what, iters=iterations or what.iters).matrix(collectives)),
        criteria=criteria.resolve(),
        launches=blocks.launches,
        seed=blocks.seed,
        keep_env=keep_env or (),
        root=root and root.expanduser(),
    )
    plan, view = plan_experiment(loaded, options), partial(ExperimentView, verbose=verbose)
    execute(plan, run, view, run_id=run_id, parent=plan.runs_folder)
