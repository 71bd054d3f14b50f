"""The processes of one launch: waits for them to call in, and names those that fail."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import msgspec

from ringcheck.launch.launchers import Launcher
from ringcheck.model.errors import SetUpError
from ringcheck.model.launch.command import describe_exit
from ringcheck.model.launch.environment import EnvChanges
from ringcheck.model.launch.hello import Hello
from ringcheck.model.launch.placement import Placement
from ringcheck.model.run.cases import Status
from ringcheck.model.run.findings import Evidence, Finding
from ringcheck.model.run.hangs import Hang
from ringcheck.model.units import counted, name_ranks
from ringcheck.process.child import OutputHandler
from ringcheck.process.clock import awake_time
from ringcheck.process.deadline import within
from ringcheck.runner.hang_evidence import HangProbe
from ringcheck.runner.hub import Hub
from ringcheck.runner.job import Job, Launch
from ringcheck.runner.runner import Runner
from ringcheck.runner.world import silent_hosts

# `invalid` is a launch other than was asked for, and `error` is what a living rank reported.
FailureKind = Literal["invalid", "died", "hung", "error"]

FAILURE_STATUSES: dict[str, Status] = {"died": "crashed", "hung": "timed_out"}  # else "failed"
START_UP = "start-up"
SETTLE_SECONDS = 0.5  # for the cause of a failure to arrive after its symptom
_EXIT_SECONDS = 3


class RankError(Exception):
    """The launch cannot go on. Whoever catches this decides whether it goes on record."""

    def __init__(self, kind: FailureKind, finding: Finding, exit_status: int | None = None) -> None:
        super().__init__(finding.message)
        self.kind = kind
        self.finding = finding
        self.ranks = finding.ranks  # those at fault, where known
        self.exit_status = exit_status  # negative for a signal; None where a launcher hides it
        self.findings = [finding]  # with whatever else was learnt about the failure


class RankGroup:
    """A process is known by its index in the job, and drives one rank or several."""

    launch: Launch
    folder: Path  # for the files of this launch

    def __init__(
        self, launcher: Launcher, placement: Placement, ranks: int, remote: bool, env: EnvChanges
    ) -> None:
        """`env` is what the processes get apart from the group's own variables."""
        self.processes = range(placement.processes)
        self.hellos: dict[int, Hello] = {}
        self.probe = HangProbe(launcher, env)
        self._launcher, self._placement, self._remote = launcher, placement, remote
        self._ranks_per_process = ranks // placement.processes
        self._hub = Hub()

    @asynccontextmanager
    async def start(
        self,
        runner: Runner,
        make_job: Callable[[EnvChanges, Path], Job],
        on_output: OutputHandler | None = None,
    ) -> AsyncIterator[None]:
        """Launches the job. `make_job` gets the variables that its processes need, and a folder."""

        def job(folder: Path) -> Job:
            self.folder = folder
            return make_job(self._hub.env | self.probe.env, folder)

        async with (
            self._hub.listen(self._launcher, remote=self._remote),
            runner.launch(job, on_output) as self.launch,
        ):
            yield

    async def call_in(self, timeout: float) -> list[Hello]:
        """Returns the first message of every process. Time in a scheduler's queue is free."""
        calling = asyncio.ensure_future(self._take_hellos(timeout))
        exits: list[asyncio.Future[Any]] = [
            asyncio.ensure_future(child.wait()) for child in self.launch.children
        ]
        if couriers := self.launch.couriers:
            exits.append(asyncio.ensure_future(couriers.has_lost_one.wait()))
        try:
            done, _ = await asyncio.wait([calling, *exits], return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in (calling, *exits):
                task.cancel()
        if couriers:
            couriers.ranks_are_absent = len(self.hellos) < len(self.processes)
        for task in done:
            task.result()
        if absent := [process for process in self.processes if process not in self.hellos]:
            self._refuse_unseen_hosts()
            raise self._never_started(absent)
        return [self.hellos[process] for process in self.processes]

    def send(self, process: int, message: bytes) -> None:
        self._hub.send(process, message)

    async def receive(self, deadline: float | None = None) -> tuple[int, bytes | None] | None:
        """Returns a process and its message, which is None if it died; or None at the deadline."""
        if deadline is None:
            return await self._hub.receive()
        with suppress(asyncio.TimeoutError):
            return await within(self._hub.receive(), max(deadline - awake_time(), 0.001))
        return None

    async def death_of(self, process: int, doing: str) -> RankError:
        """Returns the error for a process whose line has closed, once its last words are logged."""
        status = None
        if self._launcher.starts_each_rank:
            with suppress(asyncio.TimeoutError):
                status = await within(self.launch.children[process].wait(), _EXIT_SECONDS)
        else:
            await self.launch.wait(SETTLE_SECONDS)
        message = f"{self.name([process])} {describe_exit(status) if status else 'died'} in {doing}"
        early = doing == START_UP  # then the first words are about the cause
        finding = self.blame("rank_died", message, [process], quote_log=early)
        return RankError("died", finding, status)

    def ranks_of(self, *processes: int) -> tuple[int, ...]:
        count = self._ranks_per_process
        return tuple(
            process * count + rank for process in sorted(processes) for rank in range(count)
        )

    def name(self, processes: Iterable[int]) -> str:
        """Returns words such as `ranks 2-3 on node7`."""
        listed = list(processes)
        hosts = {self.hellos[process].node for process in listed if process in self.hellos}
        where = f" on {hosts.pop()}" if self._remote and len(hosts) == 1 else ""
        return name_ranks(self.ranks_of(*listed)) + where

    def blame(
        self,
        code: str,
        message: str,
        processes: Iterable[int] = (),
        *,
        advice: str | None = None,
        quote_log: bool = False,
        hang: Hang | None = None,
    ) -> Finding:
        """Returns a finding against the ranks of these processes that points to the job's log."""
        quoted = self.launch.first_lines() if quote_log else None
        evidence = Evidence(str(self.launch.log_path), text=quoted)
        ranks = self.ranks_of(*processes)
        return Finding.of(code, message, advice=advice, ranks=ranks, evidence=evidence, hang=hang)

    async def _take_hellos(self, timeout: float) -> None:
        deadline = None if self._launcher.queues else awake_time() + timeout
        while len(self.hellos) < len(self.processes) and (news := await self.receive(deadline)):
            process, line = news
            if line is None:
                raise await self.death_of(process, START_UP)
            hello = msgspec.json.decode(line, type=Hello)
            if hello.processes != len(self.processes) or process in self.hellos:
                started = counted(hello.processes, "process", "processes")
                finding = self.blame(
                    "missing_ranks",
                    f"the launcher started {started} in a job, not {len(self.processes)}",
                    advice="look for a process count in --launcher-args, and for wrapper scripts",
                )
                raise RankError("invalid", finding)
            self.hellos[process] = hello
            deadline = deadline or awake_time() + timeout

    def _refuse_unseen_hosts(self) -> None:
        """A process that finds no hub exits with a status of its own, which mpiexec passes on."""
        if self._launcher.mpi and not self._remote and self.launch.status == os.EX_NOHOST:
            raise SetUpError(
                f"{self._launcher.name} started ranks on hosts that cannot reach ringcheck; "
                "give them with --hostfile, or set RINGCHECK_ADDRESS to an address that they reach",
                self.launch.log_path,
            )

    def _never_started(self, absent: list[int]) -> RankError:
        statuses = (child.status for child in self.launch.children if child.status is not None)
        couriers = self.launch.couriers
        status = next(statuses, couriers.first_failure if couriers else None)
        why = "the time for it ran out" if status is None else f"the launch {describe_exit(status)}"
        message = f"{self.name(absent)} never started: {why}"
        if silent := silent_hosts(self._placement, (hello.node for hello in self.hellos.values())):
            message += f"; no word from {', '.join(silent)}"
        finding = self.blame("launch_failed", message, absent, quote_log=True)
        return RankError("invalid", finding, status)
