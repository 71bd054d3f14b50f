"""Lists a suite on all of its ranks, since what they collect may depend on the job."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from ringcheck.formats.listings import ListingError
from ringcheck.model.launch.command import Command, describe_exit
from ringcheck.model.units import name_ranks
from ringcheck.process.clock import awake_time
from ringcheck.runner.job import Job
from ringcheck.runner.runner import Runner
from ringcheck.runner.slots import Lease
from ringcheck.suites.following.watch import Watch
from ringcheck.suites.frameworks.base import Answer, Framework
from ringcheck.suites.multirank.escorts import Escorts
from ringcheck.suites.multirank.merge import check_order, merge, merge_lists
from ringcheck.suites.suite import Outcome, Test


class _StuckError(Exception):
    """Some ranks could not load a file, and the others may wait for them in it."""


class RanksLister:
    def __init__(self, runner: Runner, framework: Framework, lease: Lease) -> None:
        self.last_job: int | None = None  # what a failure shows
        self.last_output = ""
        self._runner, self._framework, self._lease = runner, framework, lease
        self._suite = framework.suite
        self._ranks = range(self._suite.ranks)
        self._answers: list[Answer] = []

    async def tests(self) -> list[Test]:
        left_out: list[Test] = []
        while True:
            try:
                lists = [
                    await self._framework.list_tests(partial(self._ask, r)) for r in self._ranks
                ]
            except _StuckError:
                self._framework.leave_out.update(self._uneven)
                left_out += (
                    Test(id, merge(by, {}, self._suite.ranks)) for id, by in self._uneven.items()
                )
            else:
                if disorder := check_order(self._suite.name, lists):
                    self._runner.report(disorder)
                return left_out + merge_lists(lists)

    async def _ask(
        self, rank: int, command: Callable[[Path], Command], *, any_status: bool = False
    ) -> Answer:
        """One launch answers for all ranks."""
        if not self._answers:
            await self._launch(command, any_status)
        self.last_output = self._watches[rank].output.text()
        return self._answers[rank]

    async def _launch(self, command: Callable[[Path], Command], any_status: bool) -> None:
        self._escorts = escorts = Escorts(self._runner, self._framework, self._lease)
        self._any_status = any_status
        self._statuses: dict[int, int | None] = {}
        self._trouble_since: float | None = None
        async with escorts.launch(Job(f"list {Path(self._suite.name).name}", ()), command):
            self.last_job = escorts.job.id
            self._watches = [Watch(self._suite, (), lambda *_: None) for _ in self._ranks]
            self._followers = [
                self._framework.follow(watch, escorts.folder(rank))
                for rank, watch in enumerate(self._watches)
            ]
            await escorts.attend(self)
            dead, self._uneven = self._dead(), self._unloaded_by_some()
            late = [rank for rank in self._ranks if rank not in self._statuses]
        if escorts.problem:
            self._runner.report(escorts.problem)
            raise ListingError(escorts.problem.message)
        if (late or dead) and self._uneven:
            raise _StuckError
        if culprits := dead or late:
            self.last_output = self._watches[culprits[0]].output.text()
            if not dead:
                limit = self._suite.set_up_timeout
                raise ListingError(f"{name_ranks(late)} did not answer in {limit:g} s")
            status = self._statuses[dead[0]]
            how = "was ended by the launcher" if status is None else describe_exit(status)
            raise ListingError(f"rank {dead[0]} {how}")
        outputs = (watch.output.raw().encode() for watch in self._watches)
        self._answers = [Answer(text, escorts.folder(r)) for r, text in enumerate(outputs)]

    def take_output(self, rank: int, chunk: bytes, *, held: bool) -> None:
        self._followers[rank].feed(chunk)
        self._escorts.check_world(rank, self._watches[rank].sync.world)
        if held:
            self._escorts.release(rank)

    def take_end(self, rank: int, status: int | None) -> None:
        self._statuses[rank] = status

    def advance(self) -> float | None:
        now, deadline = awake_time(), self._watches[0].clock.deadline
        if self._dead() or self._unloaded_by_some():
            self._trouble_since = self._trouble_since or now
            deadline = self._trouble_since + self._escorts.team.grace
        else:
            self._trouble_since = None
        return deadline if now < deadline and len(self._statuses) < len(self._ranks) else None

    def _dead(self) -> list[int]:
        return [
            rank
            for rank, status in self._statuses.items()
            if status != 0 and not (self._any_status and self._watches[rank].finished)
        ]

    def _unloaded_by_some(self) -> dict[str, dict[int, Outcome]]:
        files: dict[str, dict[int, Outcome]] = {}
        for rank, watch in enumerate(self._watches):
            for id, outcome in watch.sync.unloaded.items():
                files.setdefault(id, {})[rank] = outcome
        fresh = files.keys() - self._framework.leave_out
        return {id: by for id, by in files.items() if id in fresh and len(by) < len(self._ranks)}
