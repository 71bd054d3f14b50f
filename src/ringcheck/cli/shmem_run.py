"""`ringcheck shmem`: from its options to a plan."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn

from ringcheck.cli.execute import describe_run, execute, run_directory
from ringcheck.cli.shmem import ShmemFlags
from ringcheck.cli.suites_dry_run import dry_run
from ringcheck.host.gpus.inventory import detect_gpus
from ringcheck.report.joined_log import JoinedLog
from ringcheck.report.plain import plain
from ringcheck.report.shmem_summary import last_line, render_summary
from ringcheck.report.suites import SuitesView
from ringcheck.runner.runner import Plan
from ringcheck.suites import shmem
from ringcheck.suites.programs import choose_python


def run(flags: ShmemFlags) -> NoReturn:
    name = shmem.suite_name(flags.kind, flags.ranks)
    path = flags.log_dir.expanduser() / f"{name}.log"
    log = None if flags.run.dry_run else JoinedLog(path, "LOG_DIR", partial(render_summary, name))
    request = _request(flags)
    suite, gpus = shmem.make_suite(request), detect_gpus(request.launch.full_env).gpus
    settings = {"kind": request.kind, "module": request.module, "ranks": request.ranks}
    info = describe_run("shmem", gpus, request.launch.env, settings)
    if log is None:
        dry_run(shmem.make_plan(suite, request), info, flags.run)
    if shortage := shmem.gpu_shortage(request, len(gpus)):
        plan: Plan = partial(shmem.skip, suite, shortage)
        log.write(f"{info.command_line}\n\n")
    else:
        if flags.install:
            print(plain(f"installing {request.source}"), file=sys.stderr)
            shmem.install(request)
        plan = testing = shmem.make_plan(suite, request)
        log.write(f"{shmem.command_line(testing)}\n\n")
    directory = run_directory(info, flags.run)
    view = SuitesView(name, directory)
    try:
        execute(plan, info, flags.run, lambda *to: log.before(view.attach(*to), directory))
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
