"""`ringcheck test`."""

from collections.abc import Callable
from dataclasses import dataclass, make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ringcheck.cli import options, suites_options
from ringcheck.cli.groups import with_groups
from ringcheck.cli.options import count_option
from ringcheck.cli.settings import Config, typed_options
from ringcheck.suites.frameworks.table import FRAMEWORKS

if TYPE_CHECKING:
    from ringcheck.suites.test.options import TestOptions


def _repeatable(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=f"{help} Repeatable.")


_FrameworkFlags: Any = make_dataclass(
    "FrameworkFlags",
    [
        (name, Annotated[list[str] | None, _repeatable(row.metavar, row.help)], None)
        for name, row in FRAMEWORKS.items()
    ],
)


@dataclass(frozen=True, kw_only=True)
class SuiteFlags:
    profile: Annotated[
        str | None,
        typer.Argument(
            metavar="PROFILE", help="A profile of --config, or a suite or label of RCCL's file."
        ),
    ] = None
    build_dir: Annotated[
        str, typer.Argument(metavar="BUILD_DIR", help="Where the profile's executables are.")
    ] = "build"
    frameworks: _FrameworkFlags
    python: suites_options.Python = None
    filters: Annotated[
        list[str] | None,
        _repeatable(
            "GLOB", "Run only tests with such a name, or as in gtest's A:B:-C.", "--filter"
        ),
    ] = None
    excludes: Annotated[
        list[str] | None, _repeatable("GLOB", "Leave out tests with such a name.", "--exclude")
    ] = None
    labels: Annotated[
        list[str] | None, _repeatable("REGEX", "Run only tests with such a label.", "--label", "-L")
    ] = None
    excluded_labels: Annotated[
        list[str] | None,
        _repeatable("REGEX", "Leave out tests with such a label.", "--label-exclude", "-LE"),
    ] = None
    system: Annotated[
        str | None, typer.Option(metavar="NAME", help="A system of RCCL's test_runner file.")
    ] = None
    workers: Annotated[
        int | None,
        count_option(
            1, "The number of workers.  [default: half the CPUs]", "--jobs", "-j", max=4096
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
            metavar="N|all", help="The GPUs that each launch sees.  [default: one per rank]"
        ),
    ] = None
    jobs_per_gpu: Annotated[
        int | None, count_option(1, "The most workers on one GPU.  [default: workers / GPUs]")
    ] = None
    timeout: Annotated[float | None, suites_options.timeout_option("600")] = None
    retries: suites_options.Retries = 0
    order: suites_options.OrderOption = None
    batch: suites_options.BatchOption = None
    repeat: suites_options.Repeat = None
    wrapper: suites_options.Wrapper = None
    investigate: suites_options.Investigate = 5
    known_failures: suites_options.KnownFailures = None
    seed: Annotated[
        int | None,
        count_option(
            0, "Shuffle the tests by this seed.", max=2**63 - 1, envvar="TEST_SHUFFLE_SEED"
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
    grace: suites_options.Grace = None
    launch: options.LaunchFlags
    run: options.RunFlags
    config: Config = None


@with_groups
def run_suites(context: typer.Context, flags: SuiteFlags) -> None:
    """Run gtest, Catch2, CTest and pytest suites, or plain programs."""
    from ringcheck.process.child import warm_up

    warm_up()  # during the slow import
    from ringcheck.cli.execute import execute
    from ringcheck.report.suites import SuitesView
    from ringcheck.suites.test.plan import make_plan

    chosen = _options(flags, typed_options(context))
    if context.obj:  # `bisect` takes the work, to run it on each build
        context.obj(chosen)
        return
    view = SuitesView()
    plan = make_plan(chosen, view.echo if flags.verbose else None)
    execute(plan, flags.run, view.attach)


def _options(flags: SuiteFlags, typed: set[str]) -> "TestOptions":
    """`typed` names the flags that the command line gave, rather than the settings file."""
    from ringcheck.suites.programs import program_path
    from ringcheck.suites.test.options import Limits, Request, TestOptions, parse_ranks

    _check_settings(flags, typed)
    limits: dict[str, Any] = {
        "timeout": flags.timeout,
        "gpus": flags.gpus,
        "ranks": parse_ranks(flags.ranks),
        "order": flags.order,
        "batch": flags.batch,
        "repeat": flags.repeat,
        "wrapper": flags.wrapper,
    }
    # Suites on the command line replace those of the settings.
    named = typed & {"profile", *FRAMEWORKS} or {"profile", *FRAMEWORKS}
    request = Request(
        folder=str(Path.cwd()),
        config=options.absolute_path(flags.config),
        profile=flags.profile if "profile" in named else None,
        build_dir=flags.build_dir,
        names_build_dir="build_dir" in typed,
        programs=tuple(
            (framework, text)
            for framework, texts in vars(flags.frameworks).items()
            if framework in named
            for text in texts or ()
        ),
        labels=tuple(flags.labels or ()),
        excluded_labels=tuple(flags.excluded_labels or ()),
        system=flags.system,
        python=flags.python and program_path(flags.python),
        known_failures=options.absolute_path(flags.known_failures),
        flags=Limits(**{name: value for name, value in limits.items() if name in typed}),
        defaults=Limits(**limits),
    )
    launch = flags.launch.settings()
    launch.update(
        library=options.absolute_path(flags.launch.library),
        hostfile=options.absolute_path(flags.launch.hostfile),
    )
    return TestOptions(
        **launch,
        request=request,
        seed=flags.seed,
        workers=flags.workers,
        jobs_per_gpu=flags.jobs_per_gpu,
        retries=flags.retries,
        investigate=flags.investigate,
        shard=flags.shard,
        grace=flags.grace,
        filters=tuple(flags.filters or ()),
        excludes=tuple(flags.excludes or ()),
        worker_caps=tuple(flags.worker_caps or ()),
        replay=flags.replay,
        rerun_failed=flags.rerun_failed,
        explicit=frozenset(typed),
    )


def _check_settings(flags: SuiteFlags, typed: set[str]) -> None:
    """Reads ahead what only the settings file gave, so that a mistake names that file."""
    from ringcheck.formats.fields import located
    from ringcheck.suites.selection import parse_shard
    from ringcheck.suites.test.options import parse_gpus, parse_ranks, parse_worker_caps

    checks: dict[str, tuple[str, Callable[[], object]]] = {
        "ranks": ("ranks", lambda: parse_ranks(flags.ranks)),
        "gpus": ("gpus", lambda: flags.gpus and parse_gpus(flags.gpus, 1, "--gpus")),
        "shard": ("shard", lambda: parse_shard(flags.shard, {})),
        "worker_caps": ("worker-cap", lambda: parse_worker_caps(flags.worker_caps or ())),
    }
    for name, (key, check) in checks.items():
        if flags.config and name not in typed:
            with located(flags.config, f"test.{key}"):
                check()
