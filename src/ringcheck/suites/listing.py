"""Asks every suite for its tests. One that cannot answer fails by name, and the others go on."""

import signal
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from ringcheck.formats.listings import ListingError
from ringcheck.model.launch.command import Command, describe_exit
from ringcheck.model.run import events
from ringcheck.model.run.cases import Case
from ringcheck.model.units import format_size
from ringcheck.process.child import StartError
from ringcheck.runner.job import Job
from ringcheck.runner.runner import Runner
from ringcheck.runner.slots import Slots
from ringcheck.suites.following.output import Excerpt
from ringcheck.suites.frameworks.base import Answer, Framework
from ringcheck.suites.frameworks.table import framework_named
from ringcheck.suites.suite import Outcome, Suite, Test, for_worker
from ringcheck.suites.waiting import all_of

_MAX_BYTES = 64 << 20


async def list_suites(
    runner: Runner, suites: Sequence[Suite], slots: Slots
) -> dict[Framework, list[Test]]:
    listers = [_Lister(runner, suite, slots) for suite in suites]
    answers = await all_of(lister.tests() for lister in listers)
    return {
        lister.framework: tests
        for lister, tests in zip(listers, answers, strict=True)
        if tests is not None
    }


async def record_whole_suite(case: Case, runner: Runner) -> None:
    """Records the one case of a suite whose tests are not known."""
    runner.emit(events.CasesPlanned(suite=case.suite, ids=(case.id,)))
    runner.emit(events.CaseEnded(case=case))


def stands_for_suite(case: Case) -> bool:
    """Says whether a case is that of a suite which could not be listed, rather than a test.

    A test may have its suite's name, but one that failed has a command that reruns it.
    """
    return case.id == case.suite and case.status == "failed" and case.rerun is None


class _Lister:
    def __init__(self, runner: Runner, suite: Suite, slots: Slots) -> None:
        self.framework = framework_named(suite.framework)(suite)
        self._runner, self._suite, self._slots = runner, suite, slots
        # As many GPUs as the tests will see, since which tests there are may depend on it.
        needs = suite.needs
        self._needs = replace(needs, gpus=None) if slots.shortage(needs) else needs
        self._last_job: int | None = None  # what a failure shows
        self._last_output = ""

    async def tests(self) -> list[Test] | None:
        if self._suite.skip:
            return [Test(self._suite.name, Outcome("skipped", self._suite.skip, began=False))]
        try:
            if self._suite.team:
                return await self._ask_all_ranks()
            return await self.framework.list_tests(self._ask)
        except (ListingError, StartError) as error:
            case = Case(
                id=self._suite.name,
                suite=self._suite.name,
                status="failed",
                reason=f"cannot list the tests of {self._suite.name}: {error}",
                output=self._last_output or None,
                job=self._last_job,
            )
        await record_whole_suite(case, self._runner)
        return None

    async def _ask_all_ranks(self) -> list[Test]:
        from ringcheck.suites.multirank.listing import RanksLister  # slow to import

        async with self._slots.turn(self._needs) as lease:
            lister = RanksLister(self._runner, self.framework, lease)
            try:
                return await lister.tests()
            finally:
                self._last_job, self._last_output = lister.last_job, lister.last_output

    async def _ask(self, command: Callable[[Path], Command], *, any_status: bool = False) -> Answer:
        output, excerpt = bytearray(), Excerpt()

        def describe(folder: Path) -> Job:
            name = f"list {Path(self._suite.name).name}"
            return Job(name, [for_worker(command(folder), self._suite, lease)])

        def keep(chunk: bytes) -> None:
            excerpt.add(chunk)
            output.extend(chunk)
            if len(output) > _MAX_BYTES:
                raise ListingError(f"it printed more than {format_size(_MAX_BYTES)}")

        limit = self._suite.set_up_timeout
        async with (
            self._slots.turn(self._needs) as lease,
            self._runner.launch(describe, keep) as launch,
        ):
            in_time = await launch.wait(limit)
        self._last_job, self._last_output = launch.id, excerpt.text()
        if not in_time:
            raise ListingError(f"it did not answer in {limit:g} s")
        status = -signal.SIGKILL if launch.status is None else launch.status
        if status < 0 or (status and not any_status):
            raise ListingError(f"it {describe_exit(status)}")
        assert launch.folder is not None
        return Answer(bytes(output), launch.folder)
