"""`ringcheck shmem`."""

import sys
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from ringcheck.cli import options, suites_options
from ringcheck.cli.groups import with_groups
from ringcheck.cli.settings import Config


@dataclass(frozen=True, kw_only=True)
class ShmemFlags:
    source: Annotated[
        Path, typer.Argument(metavar="PYTHON_SRC_DIR", help="The bindings' sources, with tests/.")
    ]
    kind: Annotated[
        Literal["all", "basic", "collective", "raw"],
        typer.Argument(
            metavar="all|basic|collective|raw", case_sensitive=False, help="The tests to run."
        ),
    ]
    log_dir: Annotated[Path, typer.Argument(metavar="LOG_DIR", help="Where the log goes.")]
    hosts: Annotated[
        Path | None, typer.Argument(metavar="HOSTFILE", help="The same as --hostfile.")
    ] = None
    module: Annotated[str, typer.Option(metavar="NAME", help="The module of the bindings.")] = (
        "rocshmem4py"
    )
    install: Annotated[
        bool,
        typer.Option("--install", help="First install the bindings from the sources, with pip."),
    ] = False
    python: suites_options.Python = None
    ranks: Annotated[
        int, options.count_option(1, "Run each test on this many ranks.", max=4096)
    ] = 2
    timeout: Annotated[float, suites_options.timeout_option()] = 300
    grace: suites_options.Grace = None
    launch: options.LaunchFlags
    run: options.RunFlags
    config: Config = None


@with_groups
def shmem(flags: ShmemFlags) -> None:
    """Run the Python tests of rocSHMEM, NVSHMEM or OpenSHMEM on several ranks."""
    from ringcheck.cli.execute import execute, run_info
    from ringcheck.report.joined_log import JoinedLog
    from ringcheck.report.shmem_summary import last_line, render_summary
    from ringcheck.report.suites import SuitesView
    from ringcheck.suites.programs import choose_python
    from ringcheck.suites.shmem import ShmemOptions, command_line, make_plan, suite_name

    name = suite_name(flags.kind, flags.ranks)
    path = flags.log_dir.expanduser() / f"{name}.log"
    log = None if flags.run.dry_run else JoinedLog(path, "LOG_DIR", partial(render_summary, name))
    # A script passes an unset "$HOSTFILE" as an empty argument.
    hostfile = flags.launch.hostfile if flags.hosts in (None, Path()) else flags.hosts
    chosen = ShmemOptions(
        source=flags.source.expanduser().absolute(),
        kind=flags.kind,
        module=flags.module,
        python=choose_python(flags.python),
        ranks=flags.ranks,
        timeout=flags.timeout,
        grace=flags.grace,
        launch=replace(flags.launch, hostfile=hostfile).resolve(),
        install=flags.install,
        dry_run=flags.run.dry_run,
    )
    plan = make_plan(chosen, suites_options.say)
    if log is None:
        execute(plan, flags.run)
    log.write(f"{command_line(plan) or run_info(plan.describe()).command_line}\n\n")
    try:
        execute(plan, flags.run, log.attach, SuitesView(name).attach)
    finally:
        if log.result and (line := last_line(name, log.result)):
            print(line, file=sys.stderr if flags.run.as_json else sys.stdout)
