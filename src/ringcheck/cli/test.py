"""`ringcheck test`: its options."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from ringcheck.cli import options, suites_options
from ringcheck.cli.groups import with_groups
from ringcheck.cli.settings import Config, typed_options


def _repeatable(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=f"{help} Repeatable.")


@dataclass(frozen=True, kw_only=True)
class SuiteFlags:
    profile: Annotated[
        str | None, typer.Argument(metavar="PROFILE", help="A profile of the settings file.")
    ] = None
    build_dir: Annotated[
        str, typer.Argument(metavar="BUILD_DIR", help="Where the profile's executables are.")
    ] = "build"
    gtest: Annotated[list[Path] | None, _repeatable("FILE", "A GoogleTest executable.")] = None
    catch2: Annotated[list[Path] | None, _repeatable("FILE", "A Catch2 executable.")] = None
    ctest: Annotated[list[Path] | None, _repeatable("DIR", "A CMake build directory.")] = None
    pytest: Annotated[list[Path] | None, _repeatable("FILE_OR_DIR", "Python tests for pytest.")] = (
        None
    )
    python: suites_options.Python = None
    filters: Annotated[
        list[str] | None, _repeatable("GLOB", "Run only tests with such a name.", "--filter")
    ] = None
    excludes: Annotated[
        list[str] | None, _repeatable("GLOB", "Leave out tests with such a name.", "--exclude")
    ] = None
    workers: Annotated[
        int | None,
        typer.Option(
            "--jobs",
            "-j",
            metavar="N",
            min=1,
            max=4096,
            help="The number of workers.  [default: half the CPUs]",
        ),
    ] = None
    worker_caps: Annotated[
        list[str] | None,
        _repeatable(
            "ARCH=N",
            "The most workers to choose for a GPU architecture, or for 'any'.",
            "--worker-cap",
        ),
    ] = None
    gpus: Annotated[
        str | None,
        typer.Option(
            metavar="N|all", help="The GPUs that each launch sees.  [default: one a rank]"
        ),
    ] = None
    jobs_per_gpu: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="The most workers on one GPU.  [default: workers / GPUs]"
        ),
    ] = None
    timeout: Annotated[float | None, suites_options.timeout_option("600")] = None
    retries: suites_options.Retries = 0
    known_failures: suites_options.KnownFailures = None
    seed: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            max=2**63 - 1,
            envvar="TEST_SHUFFLE_SEED",
            help="Shuffle the tests by this seed.",
        ),
    ] = None
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Run part I of N, counted from 1.")
    ] = None
    replay: Annotated[
        Path | None, typer.Option(metavar="RUN", help="Repeat a run, batch for batch.")
    ] = None
    rerun_failed: Annotated[
        Path | None,
        typer.Option(metavar="RUN", help="Run only what failed or did not run in that run."),
    ] = None
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Stream all output, tagged by worker.")
    ] = False
    ranks: Annotated[
        str | None,
        typer.Option(metavar="N[,N]", help="Run each test on this many ranks; 2,4 does both."),
    ] = None
    grace: options.Grace = None
    launch: options.LaunchFlags
    run: options.RunFlags
    config: Config = None


@with_groups
def run_suites(context: typer.Context, flags: SuiteFlags) -> None:
    """Run gtest, Catch2, CTest and pytest suites in balanced batches."""
    from ringcheck.process.child import warm_up

    warm_up()  # during the slow import
    from ringcheck.cli.suites_run import run

    run(flags, typed_options(context))
