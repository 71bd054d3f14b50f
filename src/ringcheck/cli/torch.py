"""`ringcheck torch`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, NoReturn

import typer

from ringcheck.cli import options, suites_options
from ringcheck.cli.groups import with_groups
from ringcheck.cli.settings import Config
from ringcheck.model.errors import DeliveryError, UsageError
from ringcheck.publish.github import set_output
from ringcheck.report.plain import plain
from ringcheck.suites.programs import choose_python

_DISCOVERY_FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class TorchFlags:
    library: options.Library = None
    artifact_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The same as --library.")
    ] = None
    inject: options.Inject = "auto"
    discover_only: Annotated[
        bool, typer.Option("--discover-only", help="Print the library's folders, and stop.")
    ] = False
    test_scope: Annotated[
        Literal["smoke", "all", "builtin"],
        typer.Option(case_sensitive=False, help="Some or all of PyTorch's tests, or ringcheck's."),
    ] = "smoke"
    test: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A test to run, in place of the scope's. Repeatable."),
    ] = None
    python: suites_options.Python = None
    pytorch_src: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A PyTorch tree to use, or a new folder to fetch into."),
    ] = None
    pytorch_repo: Annotated[
        str | None, typer.Option(metavar="URL", help="A mirror to fetch the tests from.")
    ] = None
    results_log: Annotated[
        Path,
        typer.Option(
            metavar="FILE", help="The log of all output. The summary and the XML go beside it."
        ),
    ] = Path("pytorch_c10d_results.log")
    ranks: Annotated[
        int | None,
        options.count_option(2, "The ranks of the builtin scope.  [default: one per GPU]", max=64),
    ] = None
    share_gpu: Annotated[
        bool, typer.Option("--share-gpu", help="Put the builtin scope's ranks on one GPU.")
    ] = False
    gpus: Annotated[
        int | None, options.count_option(1, "The GPUs that each test sees.  [default: all]")
    ] = None
    timeout: Annotated[
        float | None, suites_options.timeout_option("smoke 60, all 600, builtin 120")
    ] = None
    retries: suites_options.Retries = 0
    known_failures: suites_options.KnownFailures = None
    env: options.Env = None
    run: options.RunFlags
    config: Config = None


@with_groups
def run_torch(flags: TorchFlags) -> None:
    """Run PyTorch's c10d tests on a build of NCCL or RCCL, and prove that it was the one used."""
    from ringcheck.cli.execute import execute
    from ringcheck.report.suites import SuitesView
    from ringcheck.report.torch_summary import render_summary, start_log
    from ringcheck.suites.torch.plan import TorchOptions, make_plan

    if flags.discover_only:
        _discover_only(_library(flags), flags.run.as_json)
    log = None if flags.run.dry_run else start_log(flags.results_log.expanduser())
    launch = options.LaunchFlags(library=_library(flags), inject=flags.inject, env=flags.env)
    chosen = TorchOptions(
        scope=flags.test_scope,
        names=options.parse_names(flags.test or (), str, ["all"]),
        python=choose_python(flags.python),
        launch=launch.resolve(),
        sources=flags.pytorch_src,
        mirror=flags.pytorch_repo,
        ranks=flags.ranks,
        share_gpu=flags.share_gpu,
        gpus=flags.gpus,
        timeout=flags.timeout,
        retries=flags.retries,
        known_failures=flags.known_failures and flags.known_failures.expanduser(),
        dry_run=flags.run.dry_run,
    )
    plan = make_plan(chosen, suites_options.say, _set_outputs)
    if log is None:
        execute(plan, flags.run)
    execute(plan, flags.run, log.attach, SuitesView("PyTorch c10d tests", render_summary).attach)


def _library(flags: TorchFlags) -> Path | None:
    if flags.library and flags.artifact_dir:
        raise UsageError("--artifact-dir is the same as --library; give only one")
    return flags.library or flags.artifact_dir


def _discover_only(library: Path | None, as_json: bool) -> NoReturn:
    from ringcheck.report.json import print_json
    from ringcheck.report.terminal import make_console
    from ringcheck.suites.torch.install import discover

    if library is None:
        raise UsageError("--discover-only needs --artifact-dir or --library")
    _, folders = discover(library)
    _set_outputs(folders)
    if as_json:
        print_json({"format": _DISCOVERY_FORMAT, "folders": folders})
    else:
        make_console().file.writelines(plain(f"{name}={path}\n") for name, path in folders.items())
    raise typer.Exit


def _set_outputs(folders: dict[str, str]) -> None:

    try:
        for name, folder in folders.items():
            set_output(name, folder)
    except DeliveryError as error:  # later steps cannot do without them
        raise UsageError(str(error)) from None
