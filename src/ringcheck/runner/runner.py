"""Runs a plan: starts its jobs, records its events, and ends it on a signal."""

import asyncio
import json
import signal
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from ringcheck.host.os_errors import describe_os_error
from ringcheck.library.inject.injection import Injection
from ringcheck.library.prove.installation import Custody
from ringcheck.model.errors import UsageError
from ringcheck.model.run import events
from ringcheck.model.run.cases import PASSING
from ringcheck.model.run.findings import Finding
from ringcheck.model.run.ledger import Ledger, Listener
from ringcheck.model.run.result import RunResult
from ringcheck.process.child import OutputHandler
from ringcheck.runner.directory import RunDirectory
from ringcheck.runner.job import Job, Launch
from ringcheck.runner.log import JobLog

Plan = Callable[["Runner"], Coroutine[Any, Any, object]]


class Runner:
    """What a plan works through: `launch` starts processes and `emit` records what it learns."""

    def __init__(
        self, directory: RunDirectory, info: events.RunInfo, listeners: Sequence[Listener] = ()
    ) -> None:
        self.directory = directory
        self.info, _ = _encode(info, events.RunInfo)
        self.ledger = Ledger(self.info)
        # A plan sets it to have every job run on that library, and the run judged by the proof.
        self.injection: Injection | None = None
        self._custodies: dict[Injection, Custody] = {}
        self._listeners = listeners
        self._began = time.monotonic()
        self._job_ids = count(1)
        self._benchmark_indices = count()
        self._work: asyncio.Future[object] | None = None
        self._signal: int | None = None
        self._error: UsageError | OSError | None = None  # the first that ended the run
        self._is_recording = True

    def run(self, plan: Plan) -> RunResult:
        """Runs the plan to its end. A `UsageError` or `OSError` is recorded, then raised."""
        try:
            asyncio.run(self._run(plan))
        finally:
            for custody in self._custodies.values():
                custody.close()
            self.directory.close()
        if self._error:
            raise self._error
        return self.ledger.result()

    def emit(self, event: events.Event) -> None:
        event, line = _encode(event, type(event))
        self._record(line + b"\n")
        self.ledger.add(event)
        for listener in self._listeners:
            listener(event, self.ledger)

    def report(self, finding: Finding) -> None:
        self.emit(events.FindingMade(finding=finding))

    def new_benchmark_index(self) -> int:
        return next(self._benchmark_indices)

    @asynccontextmanager
    async def launch(
        self, job: Job | Callable[[Path], Job], on_output: OutputHandler | None = None
    ) -> AsyncIterator[Launch]:
        """Starts a job. However the block is left, no process of the job remains after it.

        A job that needs a folder for its own files comes as a function of that folder.
        """
        id = next(self._job_ids)
        folder = None
        if not isinstance(job, Job):
            folder = self.directory.job_folder(id, "files")
            folder.mkdir()
            job = job(folder)
        custody = self._custody(job.injection or self.injection, id)
        job = custody.apply(job, id) if custody else job
        log = JobLog(self.directory.log_path(id, job.name), job.log_header())
        launch = Launch(id, log, folder, on_output)
        try:
            self._emit_start(job, launch)
            for command in job.commands:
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
                self.emit(events.JobEnded(job=id, at=self._elapsed(), exit_status=launch.status))
            if custody and job.suite:  # what merely lists tests proves nothing
                launch.proof = await custody.examine(id)
                self.emit(events.RanksStarted(job=id, ranks=tuple(launch.proof.ranks)))

    def _record(self, line: bytes) -> None:
        """A full disk ends the plan. The ledger goes on, so that the result can still be shown."""
        try:
            if self._is_recording:
                self.directory.append(line)
        except OSError as error:
            self._is_recording = False  # more lines behind a part of one would spoil the record
            self._cancel()
            self._error = self._error or error

    def _cancel(self) -> None:
        if self._work and not (self._signal or self._error):  # twice would cut the clean-up short
            self._work.cancel()

    def _interrupt(self, number: int) -> None:
        self._cancel()
        self._signal = self._signal or number

    def _custody(self, injection: Injection | None, job: int) -> Custody | None:
        if injection and injection not in self._custodies:
            folder = self.directory.job_folder(job, "library")
            self._custodies[injection] = Custody(injection, folder)
        return self._custodies[injection] if injection else None

    def _judge_library(self) -> None:
        if self.injection and (custody := self._custodies.get(self.injection)):
            passed = any(case.status in PASSING for case in self.ledger.result().cases)
            for finding in custody.total.verdicts(self.injection, must_serve=passed):
                self.report(finding)

    def _emit_start(self, job: Job, launch: Launch) -> None:
        self.emit(
            events.JobStarted(
                job=launch.id,
                name=job.name,
                at=self._elapsed(),
                worker=job.worker,
                log=str(launch.log_path.relative_to(self.directory.path)),
                suite=job.suite,
                cases=job.cases,
            )
        )

    async def _run(self, plan: Plan) -> None:
        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            numbers.append(signal.SIGHUP)
        for number in numbers:
            asyncio.get_running_loop().add_signal_handler(number, self._interrupt, int(number))

        self._work = asyncio.ensure_future(plan(self))
        self.emit(events.RunStarted(format=events.FORMAT, run=self.info))
        ended_by = None
        try:
            await self._work
            self._judge_library()
        except asyncio.CancelledError:
            if not (self._signal or self._error):
                raise
            ended_by = self._signal
        except (UsageError, OSError) as error:
            self._error = self._error or error
        self.emit(events.RunEnded(at=self._elapsed(), signal=ended_by, refusal=self._refusal()))

    def _refusal(self) -> str | None:
        if isinstance(self._error, OSError):
            return describe_os_error(self._error)
        return str(self._error) if self._error else None

    def _elapsed(self) -> float:
        return round(time.monotonic() - self._began, 4)


def _encode(value: Any, kind: type) -> tuple[Any, bytes]:
    """The value as it will be read back, and its JSON."""
    try:
        return value, msgspec.json.encode(value)
    except UnicodeEncodeError:  # paths and arguments need not be UTF-8
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"))
        line = text.encode(errors="replace")
        return msgspec.json.decode(line, type=kind), line
