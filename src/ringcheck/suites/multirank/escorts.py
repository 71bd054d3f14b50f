"""One launch of a suite's ranks, each behind `ranks/escort.py`."""

import asyncio
import re
import sys
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

import msgspec

from ringcheck.model.launch.command import Command, describe_exit
from ringcheck.model.launch.machine import Rank
from ringcheck.model.launch.placement import place
from ringcheck.model.run import events
from ringcheck.model.run.findings import Evidence, Finding
from ringcheck.model.units import counted, name_ranks
from ringcheck.process.child import OutputHandler
from ringcheck.process.lines import LineSplitter
from ringcheck.runner.hang_evidence import HangEvidence, HangProbe
from ringcheck.runner.hub import ESCORT, Hub
from ringcheck.runner.job import Job, Launch
from ringcheck.runner.runner import Runner
from ringcheck.runner.slots import Lease
from ringcheck.suites.framework import Framework
from ringcheck.suites.multirank.world import Hello, check_hosts, check_world
from ringcheck.suites.suite import World
from ringcheck.suites.waiting import doze
from ringcheck.suites.worker_env import for_worker

_ESCORT = (sys.executable, "-E", "-S", "-B", str(ESCORT))
_DUMP_SECONDS = 0.5
_LEAVE_SECONDS = 4.0
# Or Open MPI 4 takes seconds over a launch whose ranks were ended, and blames the wrong one.
_QUICK_END = {
    "OMPI_MCA_orte_allowed_exit_without_sync": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
}
# How Open MPI and MPICH name the rank that has them end a job.
_ABORT = re.compile(rb"MPI_ABORT was invoked on rank (\d+)|Abort\(-?\d+\) on node (\d+)")


class _News(msgspec.Struct):
    hello: Hello | None = None
    output: bytes = b""
    held: bool = False
    stack: str = ""
    status: int | None = None
    error: str | None = None


class Audience(Protocol):
    def take_output(self, rank: int, chunk: bytes, *, held: bool) -> None: ...

    def take_end(self, rank: int, status: int | None) -> None:
        """The status is None where the rank vanished together with its escort."""

    def advance(self) -> float | None:
        """Acts on the news. Returns when to be asked again at the latest, or None if done."""


class Escorts:
    """`launch` starts them; `attend` then lets the ranks run."""

    job: Launch

    def __init__(
        self, runner: Runner, framework: Framework, lease: Lease, echo: OutputHandler | None = None
    ) -> None:
        suite = self._suite = framework.suite
        assert suite.team is not None
        self.team = suite.team
        self.ranks = range(suite.ranks)
        self.problem: Finding | None = None  # what makes the launch worthless
        self.aborter: int | None = None  # the rank that called MPI_Abort
        self._runner, self._framework, self._lease, self._echo = runner, framework, lease, echo
        self._placement = place(suite.ranks, lease.hosts or suite.team.hosts)
        self._hub = Hub()
        self._probe = HangProbe(self.team.launcher, suite.env)
        self._audience: Audience | None = None
        self._hellos: dict[int, Hello] = {}
        self._ended: set[int] = set()
        self._stacks: dict[int, str] = {}
        self._lines = [LineSplitter(partial(self._log_line, rank)) for rank in self.ranks]
        self._stirred = asyncio.Event()

    def folder(self, rank: int) -> Path:
        """For the files of one rank."""
        assert self.job.folder is not None
        return self.job.folder / f"rank{rank}"

    @asynccontextmanager
    async def launch(self, job: Job, command: Callable[[Path], Command]) -> AsyncIterator[None]:
        """`job` lacks its commands. `command` is that of a rank, given its folder."""
        async with (
            self._hub.listen(self.team.launcher, remote=self.team.remote),
            self._runner.launch(partial(self._describe, job, command), self._overhear) as self.job,
        ):
            self._tasks = [asyncio.ensure_future(work) for work in (self._pump(), self.job.wait())]
            for task in self._tasks:
                task.add_done_callback(lambda _: self._stirred.set())
            try:
                await self._until(self._gathered(time.monotonic()))
                yield
                for rank in self._hellos:
                    self._hub.send(rank, b"leave")
                if len(self._hellos) == len(self.ranks):
                    await self.job.wait(_LEAVE_SECONDS)
            finally:
                for task in self._tasks:
                    task.cancel()
                for lines in self._lines:
                    lines.flush()
                await asyncio.gather(*self._tasks, return_exceptions=True)

    async def attend(self, audience: Audience) -> None:
        """Until the audience is done, or there is a `problem`."""
        if self.problem is None:
            self._audience = audience
            for rank in self.ranks:
                self._hub.send(rank, b"start")
            await self._until(audience.advance)

    def release(self, rank: int) -> None:
        self._hub.send(rank, b"go")

    def check_world(self, rank: int, world: World) -> None:
        self._refuse(check_world(self.team, len(self.ranks), self._hellos[rank], world))

    async def examine(self, pythons: Mapping[int, int], doing: Mapping[int, str]) -> HangEvidence:
        """`pythons` has the process of each rank that can dump its own stack."""
        for rank, pid in pythons.items():
            self._hub.send(rank, b"dump %d" % pid)
        if pythons:
            await asyncio.sleep(_DUMP_SECONDS)  # a dump has no end mark
        assert self.job.folder is not None
        return await self._probe.examine(self.job.folder, self._stacks, doing)

    def _describe(self, job: Job, command: Callable[[Path], Command], folder: Path) -> Job:
        """An escort puts its own rank's folder in place of the first."""
        for rank in reversed(self.ranks):
            (folder / f"rank{rank}").mkdir()
            bare = for_worker(command(folder / f"rank{rank}"), self._suite, self._lease)
        env = {
            **(_QUICK_END if self.team.launcher.name == "openmpi" else {}),
            **bare.env,
            **self._hub.env,
            **self._probe.env,
            "RINGCHECK_RANK_FOLDER": f"{folder.name}/rank",
            "RINGCHECK_HOLD_AFTER": self._framework.hold_after,
        }
        escorted = Command((*_ESCORT, *bare.argv), env, bare.cwd, program_at=len(_ESCORT))
        return replace(
            job,
            commands=self.team.launcher.wrap(escorted, self._placement),
            reproduce=self.team.shell_line(bare, self._placement),
        )

    async def _until(self, advance: Callable[[], float | None]) -> None:
        pump = self._tasks[0]
        while True:
            for task in filter(asyncio.Future.done, self._tasks):
                task.result()
            if self.problem or pump.done() or (deadline := advance()) is None or self.problem:
                return
            await doze(self._stirred, deadline)

    def _gathered(self, since: float) -> Callable[[], float | None]:
        def advance() -> float | None:
            nonlocal since
            if self.team.launcher.queues and not self._hellos:
                since = time.monotonic()
            deadline = since + self._suite.set_up_timeout
            if not (absent := [rank for rank in self.ranks if rank not in self._hellos]):
                self._admit()
            elif self._tasks[1].done() or time.monotonic() >= deadline:
                status = self.job.status if self._tasks[1].done() else None
                why = "time ran out" if status is None else f"the launch {describe_exit(status)}"
                message = f"{name_ranks(absent)} never started: {why}"
                self._refuse(Finding.of("launch_failed", message, ranks=tuple(absent)))
            else:
                return min(deadline, time.monotonic() + 1)
            return None

        return advance

    def _admit(self) -> None:
        hellos = sorted(self._hellos.items())
        ranks = (Rank(rank=rank, host=h.place(self.team), pid=h.pid) for rank, h in hellos)
        self._runner.emit(events.RanksStarted(job=self.job.id, ranks=tuple(ranks)))
        self._refuse(check_hosts(self.team, self._placement, self._hellos))
        self.check_world(0, self.team.world)

    async def _pump(self) -> None:
        decoder = msgspec.json.Decoder(_News)
        while True:
            rank, line = await self._hub.receive()
            news = decoder.decode(line) if line else _News()
            if news.hello:
                self._greet(rank, news.hello)
            elif news.error:
                self._refuse(Finding.of("launch_failed", news.error, ranks=(rank,)))
            elif news.stack:
                self._stacks[rank] = self._stacks.get(rank, "") + news.stack
            elif news.output:
                self._lines[rank](news.output)
                if self._audience:
                    self._audience.take_output(rank, news.output, held=news.held)
            elif self._audience and rank not in self._ended and rank in self.ranks:
                self._ended.add(rank)
                self._audience.take_end(rank, news.status)
            self._stirred.set()

    def _greet(self, rank: int, hello: Hello) -> None:
        if hello.size == len(self.ranks) and rank not in self._hellos:
            self._hellos[rank] = hello
            return
        started = counted(hello.size, "process", "processes")
        self._refuse(
            Finding.of(
                "missing_ranks",
                f"the launcher started {started} in a job, not {len(self.ranks)}",
                advice="look for a process count in --launcher-args, and for wrapper scripts",
            )
        )

    def _refuse(self, finding: Finding | None) -> None:
        if finding and not self.problem:
            quoted = self.job.first_lines() if finding.code == "launch_failed" else None
            evidence = Evidence(str(self.job.log_path), text=quoted)
            self.problem = msgspec.structs.replace(finding, evidence=evidence)

    def _log_line(self, rank: int, line: bytes) -> None:
        self.job.add_output(b"[rank %d] %s\n" % (rank, line))

    def _overhear(self, chunk: bytes) -> None:
        if self.aborter is None and (abort := _ABORT.search(chunk)):
            self.aborter = int(abort[1] or abort[2])
        if self._echo:
            self._echo(chunk)
