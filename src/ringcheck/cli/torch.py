"""`ringcheck torch`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

import typer

from ringcheck.cli import options, suites_options
from ringcheck.cli.groups import with_groups
from ringcheck.cli.settings import Config, typed_options
from ringcheck.model.errors import DeliveryError, UsageError
from ringcheck.publish.github import set_output
from ringcheck.report.plain import plain
from ringcheck.suites.programs import program_path

if TYPE_CHECKING:
    from ringcheck.suites.torch.options import TorchOptions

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
        Literal["smoke", "all", "builtin"] | None,
        typer.Option(
            case_sensitive=False,
            help="Some or all of PyTorch's tests, or ringcheck's.  [default: smoke]",
        ),
    ] = None
    file: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A file in place of test_c10d_nccl.py. Repeatable."),
    ] = None
    test: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A test to run, in place of the scope's. Repeatable."),
    ] = None
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A test, class or pattern to leave out. Repeatable."),
    ] = None
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Run part I of N, counted from 1.")
    ] = None
    rerun_failed: Annotated[
        Path | None,
        typer.Option(metavar="RUN", help="Run only what failed or did not run in that run."),
    ] = None
    min_tests: Annotated[
        int | None, options.count_option(0, "Fail if fewer tests run. Skipped ones do not count.")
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
def run_torch(context: typer.Context, flags: TorchFlags) -> None:
    """Run PyTorch's distributed tests on a build of NCCL or RCCL, and prove that it was used."""
    from ringcheck.cli.execute import execute
    from ringcheck.report.suites import SuitesView
    from ringcheck.report.torch_summary import render_summary, start_log
    from ringcheck.suites.torch.plan import make_plan

    if flags.discover_only:
        _discover_only(_library(flags), flags.run.as_json)
    log = None if flags.run.dry_run else start_log(flags.results_log.expanduser())
    plan = make_plan(_options(flags, typed_options(context)), suites_options.say, _set_outputs)
    if log is None:
        execute(plan, flags.run)
    execute(plan, flags.run, log.attach, SuitesView("PyTorch c10d tests", render_summary).attach)


def _options(flags: TorchFlags, typed: set[str]) -> "TorchOptions":
    """`typed` names the flags that the command line gave, rather than the settings file."""
    from ringcheck.suites.torch.options import TorchOptions, as_rerun

    chosen = TorchOptions(
        test_scope=flags.test_scope,
        file=tuple(flags.file or ()),
        python=flags.python and program_path(flags.python),
        library=options.absolute_path(_library(flags)),
        inject=flags.inject,
        env={**options.parse_env(flags.env)},
        pytorch_src=options.absolute_path(flags.pytorch_src),
        ranks=flags.ranks,
        share_gpu=flags.share_gpu,
        gpus=flags.gpus,
        timeout=flags.timeout,
        known_failures=options.absolute_path(flags.known_failures),
        names=_names(flags.test),
        excludes=_names(flags.exclude),
        shard=flags.shard,
        min_tests=flags.min_tests,
        mirror=flags.pytorch_repo,
        retries=flags.retries,
        dry_run=flags.run.dry_run,
    )
    if flags.rerun_failed is None:
        return chosen
    return as_rerun(
        chosen, flags.rerun_failed, typed | ({"library"} if "artifact_dir" in typed else set())
    )


def _names(words: list[str] | None) -> tuple[str, ...]:
    """They may come between commas, but pytest's parameters in brackets may have those too."""
    split = (
        [word] if "[" in word else options.parse_names([word], str, ["all"]) for word in words or ()
    )
    return tuple(dict.fromkeys(name for names in split for name in names))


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
