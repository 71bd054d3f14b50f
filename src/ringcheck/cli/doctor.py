"""`ringcheck doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from ringcheck.cli import options
from ringcheck.model.launch.launchers import LauncherChoice

_FORMAT = 1


def doctor(
    library: options.Library = None,
    as_json: options.Json = False,
    hostfile: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Hosts to survey and compare as well.")
    ] = None,
    launcher: Annotated[
        LauncherChoice, typer.Option(case_sensitive=False, help="What reaches those hosts.")
    ] = "auto",
    launcher_args: Annotated[
        str | None,
        typer.Option(metavar="ARGS", help="More arguments for the launcher, as one string."),
    ] = None,
) -> None:
    """Show what this machine has, and what is missing for each job.

    With --hostfile or in an allocation, also show how the hosts differ.
    """
    import msgspec

    from ringcheck.doctor.checkup import examine
    from ringcheck.doctor.cluster import survey_cluster
    from ringcheck.doctor.readiness import judge_jobs
    from ringcheck.doctor.screen import render_checkup
    from ringcheck.report.json import print_json
    from ringcheck.report.terminal import make_console, print_lines
    from ringcheck.suites.programs import choose_python
    from ringcheck.suites.torch.scopes import SCOPES

    launch = options.LaunchFlags(
        library=library, hostfile=hostfile, launcher=launcher, launcher_args=launcher_args
    ).resolve()
    checkup = examine(choose_python(None), SCOPES["smoke"].modules, library)
    checkup = msgspec.structs.replace(checkup, cluster=survey_cluster(launch))
    jobs = judge_jobs(checkup)
    if as_json:
        print_json({"format": _FORMAT, **msgspec.structs.asdict(checkup), "jobs": jobs})
    else:
        print_lines(render_checkup(checkup, jobs, make_console().width))
    if checkup.cluster and checkup.cluster.silent:
        raise typer.Exit(1)
