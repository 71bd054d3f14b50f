"""`ringcheck shmem`: from its options to a plan."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn

from ringcheck.cli.execute import execute, run_info
from ringcheck.cli.shmem import ShmemFlags
from ringcheck.host.gpus.inventory import detect_gpus
from ringcheck.report.joined_log import JoinedLog
from ringcheck.report.plain import plain
from ringcheck.report.shmem_summary import last_line, render_summary
from ringcheck.report.suites import SuitesView
from ringcheck.runner.plan import Description, Plan, RecordingPlan
from ringcheck.suites import shmem
from ringcheck.suites.programs import choose_python


def run(flags: ShmemFlags) -> NoReturn:
    name = shmem.suite_name(flags.kind, flags.ranks)
    path = flags.log_dir.expanduser() / f"{name}.log"
    log = None if flags.run.dry_run else JoinedLog(path, "LOG_DIR", partial(render_summary, name))
    request = _request(flags)
    suite, gpus = shmem.make_suite(request), detect_gpus(request.launch.full_env).gpus
    settings = {"kind": request.kind, "module": request.module, "ranks": request.ranks}
    description = Description("shmem", settings, gpus, request.launch.env)
    if log is None:
        execute(shmem.make_plan(suite, request), flags.run)
    if shortage := shmem.gpu_shortage(request, len(gpus)):
        plan: Plan = RecordingPlan(description, partial(shmem.skip, suite, shortage))
        log.write(f"{run_info(description).command_line}\n\n")
    else:
        if flags.install:
            print(plain(f"installing {request.source}"), file=sys.stderr)
            shmem.install(request)
        plan = testing = replace(shmem.make_plan(suite, request), description=description)
        log.write(f"{shmem.command_line(testing)}\n\n")
    try:
        execute(plan, flags.run, log.attach, SuitesView(name).attach)
    finally:
        if log.result and (line := last_line(name, log.result)):
            print(line, file=sys.stderr if flags.run.as_json else sys.stdout)


def _request(flags: ShmemFlags) -> shmem.ShmemRequest:
    # A script passes an unset "$HOSTFILE" as an empty argument.
    hostfile = flags.launch.hostfile if flags.hosts in (None, Path()) else flags.hosts
    return shmem.ShmemRequest(
        source=flags.source.expanduser().absolute(),
        kind=flags.kind,
        module=flags.module,
        python=choose_python(flags.python),
        ranks=flags.ranks,
        timeout=flags.timeout,
        grace=flags.grace,
        launch=replace(flags.launch, hostfile=hostfile).resolve(),
    )
