"""The plan for any suites: list, select, then keep the workers busy to the last test."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

from msgspec.structs import replace

from ringcheck.host.gpus.inventory import GpuInventory
from ringcheck.library.inject.injection import Injection, prepare_injection
from ringcheck.model.run.cases import FAILING, Case, Status
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.findings import Finding
from ringcheck.model.run.verdict import judge
from ringcheck.runner.job import Launch
from ringcheck.runner.options import LaunchOptions
from ringcheck.runner.plan import Description, Preview
from ringcheck.runner.runner import Runner
from ringcheck.runner.slots import Needs, Slots
from ringcheck.suites.batches.backlog import Backlog, Batch, Recorded
from ringcheck.suites.batches.pace import RememberedPaces
from ringcheck.suites.batches.run import Echo, Shared, run_batch
from ringcheck.suites.batches.tally import Tally
from ringcheck.suites.evidence import (
    passes_by_exit_status,
    passes_without_library,
    stale_patterns,
    unmatched_known_failures,
)
from ringcheck.suites.following.watch import Results
from ringcheck.suites.frameworks.base import Framework
from ringcheck.suites.frameworks.table import framework_named
from ringcheck.suites.investigation.causes import Investigation
from ringcheck.suites.listing import list_suites
from ringcheck.suites.selection import Selection
from ringcheck.suites.suite import Outcome, Suite, Test
from ringcheck.suites.wrapper import refuse_if_it_hides_failure, require_wrapper


@dataclass(frozen=True)
class SuitesPlan:
    description: Description
    suites: Sequence[Suite]
    slots: Slots
    seed: int = 1  # fixed, so that a pipeline that goes red need not wonder about order
    selection: Selection = field(default_factory=Selection)
    retries: int = 0
    recorded: Recorded = ()  # batches to repeat
    echo: Echo | None = None
    injection: Injection | None = None  # of --library
    one_batch: bool = False  # for tests that share their ranks, which are slow to start
    inventory: GpuInventory = field(default_factory=GpuInventory)  # if the tests run here
    investigate: int = 0  # how many failures to look into

    def describe(self) -> Description:
        return self.description

    async def preview(self, runner: Runner) -> Preview:
        listed = await self.select(runner)
        cases = [  # as they would be if every test that can run passed
            Case(
                id=test.id,
                suite=test.suite or framework.suite.name,
                status=end.status,
                reason=end.reason,
            )
            for framework, tests in listed.items()
            for test in tests
            for end in [test.outcome or Outcome("passed")]
        ]
        runnable = [(case.suite, case.id) for case in cases if case.status == "passed"]
        notes = [
            f"would not run {c.id} ({c.suite}): {c.reason}" for c in cases if c.status != "passed"
        ]
        verdict, _ = judge(cases, (), runner.ledger.result().findings)
        return Preview(tests=runnable, notes=notes, verdict=verdict)

    async def select(self, runner: Runner) -> dict[Framework, list[Test]]:
        """Returns the tests that a run would account for."""
        runner.injection = self.injection
        listed = await list_suites(runner, self.suites, self.slots)
        by_suite = {
            part: [test for test in tests if test.suite in (None, part.name)]
            for framework, tests in listed.items()
            for part in _parts(framework.suite)
        }
        chosen = self.selection.apply(
            {suite.name: tests for suite, tests in by_suite.items()},
            complete=len(by_suite) == len(_parts(*self.suites)),
        )
        runner.report(*self._check_lists(by_suite), *stale_patterns(listed))
        return {f: self._with_needs(f.suite, _gather(f.suite, chosen)) for f in listed}

    async def run(self, runner: Runner) -> None:
        await self._check_wrappers(runner)
        selected = await self.select(runner)
        paces = RememberedPaces(runner, [framework.suite for framework in selected])
        tallies = [
            Tally(runner, framework, tests, paces.of_suite[framework.suite], self.retries)
            for framework, tests in selected.items()
        ]
        backlog = Backlog(self.slots, self.seed, self.recorded, self.one_batch)
        for tally in tallies:
            backlog.offer(tally, tally.begin())
        investigation = Investigation(runner, self.slots, self.investigate)
        try:
            async with AsyncExitStack() as lingering:
                shared = Shared(runner, self.echo, lingering)
                await self._work_off(backlog, shared, investigation)
        finally:
            paces.save()
            for tally in tallies:
                tally.break_off()
        self._report_gaps(runner, tallies, shared.launches)
        if any(status in FAILING for tally in tallies for status in tally.statuses.values()):
            from ringcheck.explain.failed_tests import causes_of_failed_tests  # slow to import

            runner.report(*causes_of_failed_tests(runner.ledger.result(), runner.directory.path))
        await investigation.run()

    async def _check_wrappers(self, runner: Runner) -> None:
        to_try = {}
        for suite in self.suites:
            require_wrapper(suite)
            if suite.wrapper and not suite.skip and framework_named(suite.framework).goes_by_status:
                to_try[suite.wrapper] = suite
        for suite in to_try.values():
            await refuse_if_it_hides_failure(suite, runner)

    def _report_gaps(self, runner: Runner, tallies: list[Tally], launches: list[Launch]) -> None:
        """Reports what the run has not shown, whatever became of its tests."""
        # A test may skip itself for want of the GPU that is missing.
        some_skipped = any("skipped" in tally.statuses.values() for tally in tallies)
        for finding in self.inventory.findings(whole=some_skipped):
            runner.report(finding)
        for tally in tallies:
            tally.end()
            # One shard may well hold just the skipped tests of a suite that others do test.
            if self.selection.shard.count == 1:
                statuses = tally.statuses_without_fixtures()
                for suite in _parts(tally.suite):
                    runner.report(*_all_skipped(suite, statuses[suite.name]))
        runner.report(*passes_by_exit_status(tallies))
        if self.injection:
            cases = runner.ledger.result().cases
            runner.report(*passes_without_library(self.injection, launches, cases))

    def _check_lists(self, listed: Mapping[Suite, list[Test]]) -> Iterator[Finding]:
        for suite, tests in listed.items():
            if not tests:
                yield _untested(suite, "{} has no tests")
            elif self.selection.shard.count > 1:  # what the list settles holds for every shard
                ends = (test.outcome for test in self._with_needs(suite, tests))
                yield from _all_skipped(suite, {end.status if end else "passed" for end in ends})
        if self.selection.only is None:  # a repeat may have left out the suite that an entry means
            yield from unmatched_known_failures({s: listed.get(s) for s in _parts(*self.suites)})

    async def _work_off(
        self, backlog: Backlog, shared: Shared, investigation: Investigation
    ) -> None:
        running: dict[asyncio.Future[Results], Batch] = {}
        try:
            while True:
                while batch := backlog.take(list(running.values())):
                    running[asyncio.ensure_future(run_batch(batch, shared))] = batch
                if not running:
                    return
                done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    results, batch = task.result(), running.pop(task)
                    self.slots.release(batch.lease)
                    investigation.note(batch, results)
                    ready, retries = batch.tally.conclude(results)
                    backlog.offer(batch.tally, ready)
                    backlog.offer(batch.tally, retries, alone=True)
        finally:
            for task, batch in running.items():
                task.cancel()
                self.slots.release(batch.lease)  # another plan may run this one again
            await asyncio.gather(*running, return_exceptions=True)

    def _with_needs(self, suite: Suite, tests: list[Test]) -> list[Test]:
        """Fills in the GPUs that a test does not state, and skips it where there are too few."""
        resolved: dict[Needs, tuple[Needs, Outcome | None]] = {}
        for stated in {test.needs for test in tests}:
            needs = stated if stated.gpus is not None else replace(stated, gpus=suite.gpus)
            needs = suite.needs if suite.team else needs
            shortage = self.slots.shortage(needs)
            resolved[stated] = needs, Outcome("skipped", shortage) if shortage else None
        return [
            replace(test, needs=needs, outcome=test.outcome or skip)
            for test in tests
            for needs, skip in [resolved[test.needs]]
        ]


def injection_for(suites: Sequence[Suite], launch: LaunchOptions) -> Injection | None:
    if launch.library is None:
        return None
    return prepare_injection(
        launch.library,
        launch.inject,
        {name: value for suite in suites for name, value in suite.full_env.items()},
        programs=[suite.path for suite in suites],
        pythons=filter(None, (framework_named(s.framework).python_of(s) for s in suites)),
        remote=any(suite.team and suite.team.remote for suite in suites),
    )


def _all_skipped(suite: Suite, statuses: set[Status]) -> Iterator[Finding]:
    if statuses - {"known_failure"} == {"skipped"}:
        but = " or is a known failure" if "known_failure" in statuses else ""
        yield _untested(suite, "every test of {} was skipped" + but)


def _untested(suite: Suite, message: str) -> Finding:
    """The `{}` stands for the suite. Optional ones share a message, so that reports fold them."""
    if suite.optional:
        return Finding.of("no_test_ran", message.format("the suite")).about(suite.name)
    return Finding.of(NOTHING_TESTED, message.format(suite.name))


def _parts(*suites: Suite) -> list[Suite]:
    """Returns the suites as the user named them."""
    return [part for suite in suites for part in suite.parts or [suite]]


def _gather(suite: Suite, chosen: Mapping[str, list[Test]]) -> list[Test]:
    if not suite.parts:
        return chosen[suite.name]
    return [replace(test, suite=part.name) for part in suite.parts for test in chosen[part.name]]
