"""`ringcheck torch`: its options."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer

from ringcheck.cli import options, suites_options
from ringcheck.cli.groups import with_groups
from ringcheck.cli.settings import Config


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
        typer.Option(
            metavar="N", min=2, max=64, help="The ranks of the builtin scope.  [default: one a GPU]"
        ),
    ] = None
    share_gpu: Annotated[
        bool, typer.Option("--share-gpu", help="Put the builtin scope's ranks on one GPU.")
    ] = False
    gpus: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="The GPUs that each test sees.  [default: all]"),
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
    from ringcheck.cli.torch_run import run

    run(flags)
