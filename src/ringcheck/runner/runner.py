"""What a plan works through: it starts jobs, takes events, and runs other plans."""

import time
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from dataclasses import replace as replace_job
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ringcheck.launch.launchers import rank_variables
from ringcheck.library.inject.injection import Injection
from ringcheck.library.prove.installation import Installation
from ringcheck.library.prove.proof import Proof
from ringcheck.model.run import events
from ringcheck.model.run.cases import PASSING
from ringcheck.model.run.findings import Finding
from ringcheck.model.run.ledger import Ledger, Listener
from ringcheck.model.run.result import RunResult
from ringcheck.process.child import OutputHandler
from ringcheck.runner.directory import RunDirectory
from ringcheck.runner.job import Job, Launch
from ringcheck.runner.log import JobLog

Work = Callable[["Runner"], Coroutine[Any, Any, object]]


@dataclass(frozen=True)
class RunState:
    """What the runners of all plans in one run have in common."""

    directory: RunDirectory
    info: events.RunInfo
    secrets: Collection[str]  # variables that jobs must not inherit
    began: float = field(default_factory=time.monotonic)
    job_ids: Iterator[int] = field(default_factory=partial(count, 1))
    benchmark_indices: Iterator[int] = field(default_factory=count)
    installations: dict[Injection, Installation] = field(default_factory=dict)

    def elapsed(self) -> float:
        return round(time.monotonic() - self.began, 4)

    def installation(self, injection: Injection, job: int) -> Installation:
        if injection not in self.installations:
            folder = self.directory.job_folder(job, "library")
            self.installations[injection] = Installation(injection, folder, rank_variables())
        return self.installations[injection]


class Runner:
    def __init__(
        self,
        state: RunState,
        record: Callable[[events.Event], events.Event],
        listeners: Sequence[Listener] = (),
        name_prefix: str = "",
    ) -> None:
        """`record` stores an event, and returns it as it will be read back."""
        self.directory, self.info = state.directory, state.info
        self.ledger = Ledger(state.info)
        # A plan sets it to have every job run on that library, and to be judged by the proof.
        self.injection: Injection | None = None
        self._proof = Proof()
        self._state, self._record, self._listeners = state, record, listeners
        self._name_prefix = name_prefix

    def emit(self, event: events.Event) -> None:
        event = self._record(event)
        self.ledger.add(event)
        for listener in self._listeners:
            listener(event, self.ledger)

    def report(self, *findings: Finding) -> None:
        for finding in findings:
            self.emit(events.FindingMade(finding=finding))

    def new_benchmark_index(self) -> int:
        return next(self._state.benchmark_indices)

    async def run(self, work: Work) -> None:
        """Does a plan's work, then judges whether the library under test served it."""
        await work(self)
        if self.injection and self.injection in self._state.installations:
            passed = any(case.status in PASSING for case in self.ledger.result().cases)
            self.report(*self._proof.findings_for(self.injection, must_serve=passed))

    async def run_nested(self, work: Work, variant: str, worker: int = 0) -> RunResult:
        """Returns the result that another plan would have by itself.

        Its jobs and measurements go on record under the name `variant`. Its cases and findings do
        not: the caller judges them, since a failure may be just what it looks for.
        """
        record = partial(self._adopt, variant, worker)
        nested = Runner(self._state, record, name_prefix=f"{self._name_prefix}{variant}: ")
        await nested.run(work)
        nested.emit(events.RunEnded(at=self._state.elapsed()))
        return nested.ledger.result()

    @asynccontextmanager
    async def launch(
        self, job: Job | Callable[[Path], Job], on_output: OutputHandler | None = None
    ) -> AsyncIterator[Launch]:
        """Starts a job. However the block is left, no process of the job remains after it.

        A job that needs a folder for its own files comes as a function of that folder.
        """
        id, folder = next(self._state.job_ids), None
        if not isinstance(job, Job):
            folder = self.directory.files_folder(id)
            folder.mkdir()
            job = job(folder)
        injection = job.injection or self.injection
        library = self._state.installation(injection, id) if injection else None
        commands = library.apply(job.commands, id) if library else job.commands
        job = replace_job(job, name=self._name_prefix + job.name, commands=commands)
        log = JobLog(self.directory.log_path(id, job.name), job.log_header())
        launch = Launch(id, log, folder, on_output)
        try:
            started = events.JobStarted(
                job=id,
                name=job.name,
                at=self._state.elapsed(),
                worker=job.worker,
                log=str(log.path.relative_to(self.directory.path)),
                suite=job.suite,
                cases=job.cases,
                launcher=job.launcher,
            )
            self.emit(started)
            commands = [command.without_inherited(self._state.secrets) for command in job.commands]
            if job.reach:
                from ringcheck.runner.remote import start_remotely

                async with start_remotely(launch, commands[0], job.reach, library, self.directory):
                    yield launch
            else:
                for command in commands:
                    await launch.start(command)
                yield launch
        finally:
            try:
                await launch.stop()
            finally:
                log.close()
                if folder is not None:
                    with suppress(OSError):  # it goes only if it is empty
                        folder.rmdir()
                at, stacks = self._state.elapsed(), launch.saved_stacks()
                self.emit(events.JobEnded(job=id, at=at, exit_status=launch.status, stacks=stacks))
            if library and job.suite:  # what merely lists tests proves nothing
                launch.proof = await library.examine(id)
                if launch.couriers:  # a report that was lost on the way must not go unmissed
                    launch.proof.expect(launch.couriers.hellos)
                self._proof.add(launch.proof)
                self.emit(events.RanksStarted(job=id, ranks=tuple(launch.proof.ranks)))

    def _adopt(self, variant: str, worker: int, event: events.Event) -> events.Event:
        match event:
            case events.JobStarted():
                self.emit(replace(event, worker=worker or event.worker, cases=()))
            case events.BenchmarkStarted(benchmark=benchmark):
                name = f"{variant}: {benchmark.variant}" if benchmark.variant else variant
                self.emit(replace(event, benchmark=replace(benchmark, variant=name)))
            case events.RanksStarted() | events.JobEnded():
                self.emit(event)
            case events.RowMeasured() | events.BenchmarkEnded():
                self.emit(event)
        return event
