"""Asks every suite for its tests. One that cannot answer fails by name, and the others go on."""

import asyncio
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
    listings = _Listings(runner, slots)
    answers = await all_of(map(listings.of, suites))
    return {framework: tests for answer in answers for framework, tests in answer.items()}


async def record_whole_suite(case: Case, runner: Runner) -> None:
    """Records the one case of a suite whose tests are not known."""
    runner.emit(events.CasesPlanned(suite=case.suite, ids=(case.id,)))
    runner.emit(events.CaseEnded(case=case))


def stands_for_suite(case: Case) -> bool:
    """Says whether a case is that of a suite which could not be listed, rather than a test.

    A test may have its suite's name, but one that failed has a command that reruns it.
    """
    return case.id == case.suite and case.status == "failed" and case.rerun is None


class _Listings:
    def __init__(self, runner: Runner, slots: Slots) -> None:
        self._runner, self._slots = runner, slots
        self._shared: dict[object, _Lister] = {}

    async def of(self, suite: Suite) -> dict[Framework, list[Test]]:
        """Returns the suite's tests; or those of its parts, if they must run apart after all."""
        framework = framework_named(suite.framework)(suite)
        if suite.skip:
            return {framework: [Test(suite.name, Outcome("skipped", suite.skip, began=False))]}
        lister = self._lister_for(framework)
        try:
            tests = await lister.tests
        except (ListingError, StartError) as error:
            if suite.parts:  # each gets its own failure
                return await list_suites(self._runner, suite.parts, self._slots)
            case = Case(
                id=suite.name,
                suite=suite.name,
                status="failed",
                reason=f"cannot list the tests of {suite.name}: {error}",
                output=lister.last_output or None,
                job=lister.last_job,
            )
            await record_whole_suite(case, self._runner)
            return {}
        tests = framework.choose(tests)
        return await self._by_part(framework, tests) if suite.parts else {framework: tests}

    async def _by_part(
        self, framework: Framework, tests: list[Test]
    ) -> dict[Framework, list[Test]]:
        parts = framework.suite.parts
        owned = [(test, part) for test in tests if (part := framework.part_of(test.id))]
        if len(owned) < len(tests):
            return await list_suites(self._runner, parts, self._slots)
        if self._runner.injection is None:
            return {framework: [replace(test, suite=part.name) for test, part in owned]}
        # The proof is by process, so one part's calls of the library would vouch for the others.
        return {
            framework.with_suite(part): [test for test, owner in owned if owner is part]
            for part in parts
        }

    def _lister_for(self, framework: Framework) -> "_Lister":
        """Suites that select from the same program in the same setting share one listing."""
        suite = framework.suite
        key: object = framework
        if framework.shares_listing:
            launch = (suite.ranks, suite.nodes, suite.gpus, suite.launcher_args)
            key = (suite.framework, suite.path, suite.args, suite.cwd, launch, *suite.env.items())
        if key not in self._shared:
            self._shared[key] = _Lister(self._runner, framework, self._slots)
        return self._shared[key]


class _Lister:
    def __init__(self, runner: Runner, framework: Framework, slots: Slots) -> None:
        self.last_job: int | None = None  # what a failure shows
        self.last_output = ""
        self._runner, self._framework, self._slots = runner, framework, slots
        self._suite = suite = framework.suite
        # As many GPUs as the tests will see, since which tests there are may depend on it.
        needs = suite.needs
        self._needs = replace(needs, gpus=None) if slots.shortage(needs) else needs
        listing = self._ask_all_ranks() if suite.team else framework.list_tests(self._ask)
        self.tests = asyncio.ensure_future(listing)

    async def _ask_all_ranks(self) -> list[Test]:
        from ringcheck.suites.multirank.listing import RanksLister  # slow to import

        async with self._slots.turn(self._needs) as lease:
            lister = RanksLister(self._runner, self._framework, lease)
            try:
                return await lister.tests()
            finally:
                self.last_job, self.last_output = lister.last_job, lister.last_output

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
        self.last_job, self.last_output = launch.id, excerpt.text()
        if not in_time:
            raise ListingError(f"it did not answer in {limit:g} s")
        status = -signal.SIGKILL if launch.status is None else launch.status
        if status < 0 or (status and not any_status):
            raise ListingError(f"it {describe_exit(status)}")
        assert launch.folder is not None
        return Answer(bytes(output), launch.folder)
