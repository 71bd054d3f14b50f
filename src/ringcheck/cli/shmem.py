"""`ringcheck shmem`: its options."""

from dataclasses import dataclass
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
        int, typer.Option(metavar="N", min=1, max=4096, help="Run each test on this many ranks.")
    ] = 2
    timeout: Annotated[float, suites_options.timeout_option()] = 300
    grace: options.Grace = None
    launch: options.LaunchFlags
    run: options.RunFlags
    config: Config = None


@with_groups
def shmem(flags: ShmemFlags) -> None:
    """Run the Python tests of rocSHMEM, NVSHMEM or OpenSHMEM on several ranks."""
    from ringcheck.cli.shmem_run import run

    run(flags)
