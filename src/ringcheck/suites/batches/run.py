"""Runs one batch in one process."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from pkgutil import resolve_name

from ringcheck.model.launch.command import Command
from ringcheck.model.run.cases import FAILING, Status
from ringcheck.model.run.findings import Evidence, Finding
from ringcheck.process.child import StartError
from ringcheck.process.clock import awake_time
from ringcheck.runner.job import Job, Launch
from ringcheck.runner.runner import Runner
from ringcheck.suites.batches.backlog import Batch
from ringcheck.suites.following.output import Excerpt
from ringcheck.suites.following.watch import Results, Watch
from ringcheck.suites.frameworks.base import Follower
from ringcheck.suites.suite import Outcome, for_worker
from ringcheck.suites.waiting import doze
from ringcheck.suites.wrapper import own_status, wrapped

# Takes a worker's tag and a chunk of its output. An empty chunk ends a process's output.
Echo = Callable[[str, bytes], None]
_ON_RANKS = "ringcheck.suites.multirank.batch:RanksBatchRun"  # slow to import


@dataclass(frozen=True)
class Shared:
    """What all batches of a run share."""

    runner: Runner
    echo: Echo | None
    lingering: AsyncExitStack  # processes that stay until the run ends
    launches: list[Launch] = field(default_factory=list)  # those on the library under test


async def run_batch(batch: Batch, shared: Shared) -> Results:
    """Runs the batch until at least one test has an outcome. The others must run again."""
    kind = BatchRun if batch.tally.suite.team is None else resolve_name(_ON_RANKS)
    run: BatchRun = kind(batch, shared)
    return await run.run()


class BatchRun:
    def __init__(self, batch: Batch, shared: Shared) -> None:
        self._batch = batch
        self._shared = shared
        self._tally = batch.tally
        self._framework = batch.tally.framework
        self._ids = tuple(test.id for test in batch.tests)
        self._lingers = any(test.lingers for test in batch.tests)
        self._tag = f"{self._framework.letter}{batch.lease.workers[0]:02}"
        self._job: int | None = None
        self._watch = batch.watch = Watch(batch.tally.suite, batch.tests, self._record)
        self._follower: Follower | None = None
        self._doubted: set[Status] = set()  # ends that an earlier test may have caused
        self._postponed: set[str] = set()
        self._all_output = Excerpt()  # under a wrapper, which may speak during a test that passes
        self._early = bytearray()  # output that comes before the job has its number

    async def run(self) -> Results:
        watch, results = self._watch, self._watch.results
        for id in results.tests:
            if obstacle := self._framework.obstacle(id):
                results.settle(id, Outcome("not_run", obstacle))
                return results
        try:
            await self._run_process()
        except StartError as error:
            results.settle_all(results.tests, "failed", str(error), "")
        except asyncio.CancelledError:
            if watch.running in results.unsettled():
                reason = "it was running when the run was interrupted"
                self._record(watch.running, Outcome("not_run", reason, output=watch.output.text()))
            raise
        finally:
            self._echo(b"")
            if self._follower:
                self._follower.release()
        for id in self._postponed:
            del results.outcomes[id]
        return results

    async def _run_process(self) -> None:
        watch, began = self._watch, awake_time()
        runner = self._shared.runner
        # A folder for each single test would cost as much as starting it.
        job = (
            self._describe_job
            if self._framework.batches
            else self._describe_job(runner.directory.job_folder(0, "tests"))
        )
        async with AsyncExitStack() as stack:
            launch = await stack.enter_async_context(runner.launch(job, self._take_output))
            assert self._follower is not None
            self._adopt(launch)
            self._follower.feed(bytes(self._early))
            await self._supervise(launch, self._follower)
            if self._lingers and watch.finished:
                self._shared.lingering.push_async_exit(stack.pop_all())
                return
        status = own_status(launch.status, self._tally.suite.wrapper)
        self._follower.close(status)
        if fault := watch.close(status, self._framework.exits_with):
            last_lines = "\n".join(watch.output.text().strip().splitlines()[-10:])
            self._report_fault(fault, launch, last_lines[-2000:])
        elif watch.finished:
            self._note_pace(began)

    def _adopt(self, launch: Launch) -> None:
        self._job = launch.id
        if self._shared.runner.injection:
            self._shared.launches.append(launch)

    def _report_fault(self, message: str, launch: Launch, quote: str = "") -> None:
        advice = None
        if wrapper := self._tally.suite.wrapper:  # a checker gives its verdict at the exit
            message = f"under {Path(wrapper[0]).name}, {message}"
            if len(self._ids) == 1:
                failure = Outcome("failed", message, output=self._all_output.text())
                self._watch.results.settle(self._ids[0], failure)
            else:
                advice = "read the log, or give --batch test to have the verdict for each test"
        evidence = Evidence(str(launch.log_path), text=quote or None)
        finding = Finding.of("fault_outside_tests", message, advice=advice, evidence=evidence)
        self._shared.runner.report(finding)

    def _note_pace(self, began: float) -> None:
        outcomes, clock = self._watch.results.outcomes, self._watch.clock
        reported = sum(outcome.seconds or 0 for outcome in outcomes.values())
        in_tests = max(clock.since - (clock.first_start or clock.since), reported)
        self._tally.pace.note_process(outcomes, awake_time() - began, in_tests)

    async def _supervise(self, launch: Launch, follower: Follower) -> None:
        """Waits until the process ends or overruns a limit."""
        watch, clock = self._watch, self._watch.clock
        ended = asyncio.ensure_future(launch.wait())
        ended.add_done_callback(lambda _: clock.changed.set())
        try:
            while not (ended.done() or (self._lingers and watch.finished)):
                if clock.deadline <= awake_time():
                    follower.catch_up()
                if clock.deadline <= awake_time():
                    clock.timed_out = True
                    return
                await doze(clock.changed, clock.deadline)
            if ended.done():
                ended.result()
        finally:
            watch.stopped = not ended.done()
            ended.cancel()
            await asyncio.gather(ended, return_exceptions=True)

    def _command(self, folder: Path) -> Command:
        suite, ids = self._tally.suite, self._ids
        command = self._framework.command(ids, self._batch.seed, folder)
        if suite.rerun_env and all(map(self._tally.is_retried, ids)):
            command = replace(command, env={**command.env, **suite.rerun_env})
        return command if self._lingers else wrapped(command, suite.wrapper)

    def _describe_job(self, folder: Path) -> Job:
        suite, lease, ids = self._tally.suite, self._batch.lease, self._ids
        command = self._command(folder)
        self._follower = self._framework.follow(self._watch, folder)
        return Job(
            name=Path(suite.name).name if self._framework.batches else ids[0],
            commands=[for_worker(command, suite, lease)],
            suite=self._tally.suite_of(ids[0]),
            cases=ids,
            worker=0 if self._lingers else lease.workers[0],  # it outlasts its lease
            reproduce=None if self._framework.batches else self._tally.rerun_line(ids[0]),
        )

    def _take_output(self, chunk: bytes) -> None:
        self._echo(chunk)
        (self._follower.feed if self._job and self._follower else self._early.extend)(chunk)

    def _echo(self, chunk: bytes) -> None:
        if self._tally.suite.wrapper:
            self._all_output.add(chunk)
        if self._shared.echo is not None:
            self._shared.echo(self._tag, chunk)

    def _record(self, id: str, outcome: Outcome) -> None:
        """Records an outcome, unless an earlier failure in this process may be its cause.

        PyTorch's `MultiProcContinuousTest` skips the rest of its class after a failure, and other
        suites xfail theirs. If that failure were excused, they would hide behind it.
        """
        if outcome.began and outcome.status in self._doubted:
            self._postponed.add(id)
            return
        self._postponed.discard(id)
        if outcome.status in FAILING:
            self._doubted |= {"skipped", "known_failure"}
        elif outcome.status == "known_failure":
            self._doubted.add("skipped")
        self._tally.take(id, outcome, self._job)
