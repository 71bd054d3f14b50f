"""`ringcheck shmem`: from its options to a plan, and the log that pipelines expect of it."""

import shutil
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn

from rich.console import Console

from ringcheck.cli.execute import describe_run, execute
from ringcheck.cli.shmem import ShmemFlags
from ringcheck.cli.suites_dry_run import dry_run
from ringcheck.host.gpus import detect_gpus
from ringcheck.host.libraries import resolve_shmem
from ringcheck.model import events
from ringcheck.model.cases import FAILING, Case
from ringcheck.model.command import Command
from ringcheck.model.errors import UsageError
from ringcheck.model.ledger import Ledger, Listener
from ringcheck.model.result import RunResult
from ringcheck.report.plain import plain
from ringcheck.report.progress import Progress
from ringcheck.report.suites import SuitesView
from ringcheck.runner.runner import Plan, Runner
from ringcheck.runner.slots import Slots
from ringcheck.suites import shmem
from ringcheck.suites.multirank.team import shared_hosts
from ringcheck.suites.plan import SuitesPlan, injection_for
from ringcheck.suites.request import default_python
from ringcheck.suites.suite import Suite

_SEED = 1  # a pipeline that goes red should not wonder about the order


def run(flags: ShmemFlags) -> NoReturn:
    request = _request(flags)
    suite, launch = shmem.make_suite(request), request.launch
    settings = {"kind": request.kind, "module": request.module, "ranks": request.ranks}
    info = describe_run("shmem", detect_gpus(launch.full_env).gpus, launch.env, settings)
    if flags.run.dry_run:
        dry_run(_plan(suite, request), info, flags.run)
    log = _Log(flags.log_dir.expanduser() / f"{request.name}.log")
    if shortage := shmem.gpu_shortage(request):
        plan: Plan = partial(_skip, suite.name, shortage)
        log.write(info.command_line)
    else:
        if flags.install:
            print(plain(f"installing {request.source}"), file=sys.stderr)
            shmem.install(request)
        plan = testing = _plan(suite, request)
        bare = Command((suite.program, "-m", "pytest", str(suite.path)), testing.suites[0].env)
        log.write(testing.suites[0].shell_line(bare))
    try:
        execute(partial(log.follow, plan), info, flags.run, log.attach)
    finally:
        if log.last_line:
            print(log.last_line, file=sys.stderr if flags.run.as_json else sys.stdout)


def _request(flags: ShmemFlags) -> shmem.ShmemRequest:
    python = flags.python or default_python()
    return shmem.ShmemRequest(
        source=flags.source.expanduser().absolute(),
        kind=flags.kind,
        module=flags.module,
        python=str(Path(python).expanduser().absolute()) if "/" in python else python,
        ranks=flags.ranks,
        timeout=flags.timeout,
        grace=flags.grace,
        launch=replace(
            flags.launch, hostfile=_given(flags.hosts) or flags.launch.hostfile
        ).resolve(),
    )


def _given(argument: Path | None) -> Path | None:
    """A script passes an unset "$HOSTFILE" as an empty argument."""
    return None if argument == Path() else argument


def _plan(suite: Suite, request: shmem.ShmemRequest) -> SuitesPlan:
    suites, launch = [shmem.with_launcher(suite, request)], request.launch
    library = launch.library and resolve_shmem(launch.library)
    injection = injection_for(suites, library, launch.inject) if library else None
    return SuitesPlan(suites, Slots(1, hosts=shared_hosts(launch)), _SEED, injection=injection)


async def _skip(name: str, reason: str, runner: Runner) -> None:
    runner.emit(events.CasesPlanned(suite=name, ids=(name,)))
    runner.emit(events.CaseEnded(case=Case(id=name, suite=name, status="skipped", reason=reason)))


class _Log:
    """The command, the output of every launch, each test's result, and the verdict."""

    def __init__(self, path: Path) -> None:
        self.last_line: str | None = None
        self._path = path
        self._job_logs: dict[int, str] = {}
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(b"")  # an earlier run's verdict must not pass for this one's
        except OSError as error:
            raise UsageError(
                f"cannot write {path}: {error.strerror}; choose another LOG_DIR"
            ) from None

    def write(self, line: str) -> None:
        with self._path.open("a", encoding="utf-8", errors="backslashreplace") as log:
            log.write(line + "\n")

    async def follow(self, plan: Plan, runner: Runner) -> None:
        self._directory = runner.directory.path
        await plan(runner)

    def attach(self, console: Console, progress: Progress) -> Listener:
        view = SuitesView(self._path.stem).attach(console, progress)

        def listen(event: events.Event, ledger: Ledger) -> None:
            view(event, ledger)
            match event:
                case events.JobStarted(job=job, log=log):
                    self._job_logs[job] = log
                case events.JobEnded(job=job):
                    self.write("")
                    source = self._directory / self._job_logs[job]
                    with source.open("rb") as output, self._path.open("ab") as whole:
                        shutil.copyfileobj(output, whole)
                case events.RunEnded():
                    self._conclude(ledger.result())

        return listen

    def _conclude(self, result: RunResult) -> None:
        lines = [f"{c.status} {c.id}" + (f": {c.reason}" if c.reason else "") for c in result.cases]
        lines += [f"{finding.severity}: {finding.message}" for finding in result.findings]
        if result.verdict == "passed":
            self.last_line = "PYTHON TESTS PASSED"
        elif result.verdict == "failed":
            names = [c.id for c in result.cases if c.status in FAILING or c.status == "not_run"]
            everything = " ".join([self._path.stem, *names])
            self.last_line = plain(f"PYTHON TESTS FAILED: {everything}").replace("\n", " ")
        self.write("\n".join(["", *lines, *filter(None, [self.last_line])]))
