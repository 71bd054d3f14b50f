"""One launch of a suite's ranks, each behind `ranks/escort.py`."""

import asyncio
import re
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

import msgspec

from ringcheck.model.launch.command import Command
from ringcheck.model.launch.environment import EnvChanges
from ringcheck.model.launch.machine import Rank
from ringcheck.model.launch.placement import place
from ringcheck.model.run import events
from ringcheck.model.run.findings import Evidence, Finding
from ringcheck.process.child import OutputHandler
from ringcheck.process.lines import LineSplitter
from ringcheck.runner.hang_evidence import HangEvidence
from ringcheck.runner.hub import ESCORT
from ringcheck.runner.job import Job, Launch
from ringcheck.runner.rank_group import RankError, RankGroup
from ringcheck.runner.reach import Reach
from ringcheck.runner.runner import Runner
from ringcheck.runner.slots import Lease
from ringcheck.runner.world import check_hosts, check_linking, check_world
from ringcheck.suites.frameworks.base import Framework
from ringcheck.suites.suite import World, for_worker
from ringcheck.suites.waiting import doze

_ESCORT = (sys.executable, "-E", "-S", "-B", str(ESCORT))
_DUMP_SECONDS = 0.5
_LEAVE_SECONDS = 4.0
# How Open MPI and MPICH name the rank that has them end a job.
_ABORT = re.compile(rb"MPI_ABORT was invoked on rank (\d+)|Abort\(-?\d+\) on node (\d+)")
# Open MPI 4 often loses that message, and a plain program has nothing else to show who failed. With
# this variable, the rank says by itself that it aborts, and has a second to be heard.
_ANNOUNCE_ABORT = {"OMPI_MCA_opal_abort_delay": "1"}
_ANNOUNCEMENT = re.compile(rb"\] Delaying for \d+ seconds before aborting")


class _News(msgspec.Struct):
    output: bytes = b""
    held: bool = False
    libraries: tuple[str, ...] = ()  # of a rank that has no plugin to tell them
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
        self._group = RankGroup(
            self.team.launcher, self._placement, suite.ranks, self.team.remote, suite.env
        )
        self._audience: Audience | None = None
        self._ended: set[int] = set()
        self._stacks: dict[int, str] = {}
        self._lines = [LineSplitter(partial(self._log_line, rank)) for rank in self.ranks]
        self._stirred = asyncio.Event()

    @property
    def job(self) -> Launch:
        return self._group.launch

    def folder(self, rank: int) -> Path:
        """Returns the folder for the files of one rank."""
        return self._group.folder / f"rank{rank}"

    @asynccontextmanager
    async def launch(self, job: Job, command: Callable[[Path], Command]) -> AsyncIterator[None]:
        """`job` lacks its commands. `command` returns that of a rank, given its folder."""
        group = self._group
        async with group.start(self._runner, partial(self._describe, job, command), self._overhear):
            await self._admit()
            self._tasks: list[asyncio.Future[object]] = [asyncio.ensure_future(self.job.wait())]
            if self.problem is None:
                self._tasks.append(asyncio.ensure_future(self._pump()))
            for task in self._tasks:
                task.add_done_callback(lambda _: self._stirred.set())
            try:
                yield
                for rank in group.hellos:
                    group.send(rank, b"leave")
                if len(group.hellos) == len(self.ranks):
                    await self.job.wait(_LEAVE_SECONDS)
            finally:
                for task in self._tasks:
                    task.cancel()
                for lines in self._lines:
                    lines.flush()
                await asyncio.gather(*self._tasks, return_exceptions=True)

    async def attend(self, audience: Audience) -> None:
        """Lets the ranks run until the audience is done, or there is a `problem`."""
        if self.problem:
            return
        self._audience = audience
        for rank in self.ranks:
            self._group.send(rank, b"start")
        while (
            not self.problem and (deadline := audience.advance()) is not None and not self.problem
        ):
            await doze(self._stirred, deadline)
            for task in filter(asyncio.Future.done, self._tasks):
                task.result()

    def release(self, rank: int) -> None:
        self._group.send(rank, b"go")

    def check_world(self, rank: int, world: World) -> None:
        launcher, ranks = self.team.launcher, len(self.ranks)
        if ranks > 1:
            hello, joined = self._group.hellos[rank], world.size == ranks
            self._refuse(check_linking(launcher, ranks, hello, world.libraries, one_joined=joined))
        if ranks > 1 and world.size:
            self._refuse(check_world(launcher, ranks, world.size, is_mpi=True))

    async def examine(self, pythons: Mapping[int, int], doing: Mapping[int, str]) -> HangEvidence:
        """`pythons` has the process of each rank that can dump its own stack."""
        for rank, pid in pythons.items():
            self._group.send(rank, b"dump %d" % pid)
        if pythons:
            await asyncio.sleep(_DUMP_SECONDS)  # a dump has no end mark
        probe, folder = self._group.probe, self._group.folder
        return await probe.examine(folder, self._stacks, doing, couriers=self.job.couriers)

    def _describe(
        self, job: Job, command: Callable[[Path], Command], group_env: EnvChanges, folder: Path
    ) -> Job:
        """An escort puts its own rank's folder in place of the first."""
        for rank in reversed(self.ranks):
            (folder / f"rank{rank}").mkdir()
            bare = for_worker(command(folder / f"rank{rank}"), self._suite, self._lease)
        env = {
            **dict(self.team.launcher.quick_end_env),
            **({} if self._framework.reports_tests else _ANNOUNCE_ABORT),
            **bare.env,
            **group_env,
            "RINGCHECK_RANK_FOLDER": f"{folder.name}/rank",
            "RINGCHECK_HOLD_AFTER": self._framework.hold_after,
            "RINGCHECK_SURVEY": None if self._framework.reports_tests else "1",
        }
        escorted = Command((*_ESCORT, *bare.argv), env, bare.cwd, program_at=len(_ESCORT))
        return replace(
            job,
            commands=self.team.launcher.wrap(escorted, self._placement),
            reproduce=self.team.shell_line(bare, self._placement),
            reach=self._reach(bare) if self.team.remote else None,
        )

    def _reach(self, command: Command) -> Reach:
        paths = (suite.path for suite in self._suite.parts or [self._suite])
        needs: list[Path | str] = [self._suite.cwd, command.argv[0], *filter(Path.exists, paths)]
        return Reach(self.team.launcher, self._placement, needs)

    async def _admit(self) -> None:
        try:
            hellos = await self._group.call_in(self._suite.set_up_timeout)
        except RankError as error:
            self.problem = error.finding
            return
        ranks = tuple(Rank(rank=rank, host=h.node, pid=h.pid) for rank, h in enumerate(hellos))
        self._runner.emit(events.RanksStarted(job=self.job.id, ranks=ranks))
        hosts = (hello.node for hello in hellos)
        self._refuse(check_hosts(self.team.launcher, self._placement, hosts, self.team.remote))
        self.check_world(0, self.team.world)
        if self.team.launcher.is_a_guess and len(ranks) > 1:
            self._report_guess()

    def _report_guess(self) -> None:
        launcher = self.team.launcher
        used = f"{launcher.name} ({launcher.program})" if launcher.program else launcher.name
        message = f"nothing shows which MPI the tests use, so their launcher is {used}"
        note = Finding.of("launcher_guessed", message)
        if note not in self._runner.ledger.result().findings:
            self._runner.report(note)

    async def _pump(self) -> None:
        decoder = msgspec.json.Decoder(_News)
        while received := await self._group.receive():
            rank, line = received
            news = decoder.decode(line) if line else _News()
            if news.libraries:
                self.check_world(rank, World(libraries=news.libraries))
            if news.error:
                self._refuse(Finding.of("launch_failed", news.error, ranks=(rank,)))
            elif news.stack:
                self._stacks[rank] = self._stacks.get(rank, "") + news.stack
            elif news.output:
                self._lines[rank](news.output)
                if self._audience:
                    self._audience.take_output(rank, news.output, held=news.held)
            elif not news.libraries:
                self._take_end(rank, news.status)
            self._stirred.set()

    def _take_end(self, rank: int, status: int | None) -> None:
        if self._audience and rank not in self._ended and rank in self.ranks:
            self._ended.add(rank)
            self.job.note_exit(status)
            self._audience.take_end(rank, status)

    def _refuse(self, finding: Finding | None) -> None:
        if finding and not self.problem:
            quoted = self.job.first_lines() if finding.code == "launch_failed" else None
            evidence = Evidence(str(self.job.log_path), text=quoted)
            self.problem = msgspec.structs.replace(finding, evidence=evidence)

    def _log_line(self, rank: int, line: bytes) -> None:
        if self.aborter is None and _ANNOUNCEMENT.search(line):
            self.aborter = rank
        self.job.add_output(b"[rank %d] %s\n" % (rank, line))

    def _overhear(self, chunk: bytes) -> None:
        if self.aborter is None and (abort := _ABORT.search(chunk)):
            self.aborter = int(abort[1] or abort[2])
        if self._echo:
            self._echo(chunk)
