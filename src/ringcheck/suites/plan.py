"""The plan of `ringcheck test`: list, select, then keep the workers busy to the last test."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from ringcheck.library.inject.injection import Injection, Method, prepare_injection
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.findings import Finding
from ringcheck.model.run.result import Verdict
from ringcheck.runner.plan import Description, Preview
from ringcheck.runner.runner import Runner
from ringcheck.runner.slots import Needs, Slots
from ringcheck.suites.backlog import Backlog, Batch, Recorded
from ringcheck.suites.batch import BatchRun, Echo, Shared
from ringcheck.suites.framework import Framework
from ringcheck.suites.listing import list_suites
from ringcheck.suites.remembered import RememberedPaces
from ringcheck.suites.selection import Selection
from ringcheck.suites.suite import Outcome, Suite, Test
from ringcheck.suites.tally import Tally
from ringcheck.suites.watch import Watch

FIXED_SEED = 1  # of the ready-made plans: a pipeline that goes red should not wonder about order


@dataclass(frozen=True)
class SuitesPlan:
    suites: Sequence[Suite]
    slots: Slots
    seed: int
    selection: Selection = field(default_factory=Selection)
    retries: int = 0
    recorded: Recorded = ()  # batches to repeat
    echo: Echo | None = None
    injection: Injection | None = None  # of --library
    description: Description = field(default_factory=lambda: Description("test"))

    def describe(self) -> Description:
        return self.description

    async def preview(self, runner: Runner) -> Preview:
        listed = await self.select(runner)
        tests = [(f.suite.name, test) for f, tests in listed.items() for test in tests]
        settled = [(suite, test.id, test.outcome) for suite, test in tests if test.outcome]
        runnable = [(suite, test.id) for suite, test in tests if test.outcome is None]
        notes = [f"would not run {id} ({suite}): {why.reason}" for suite, id, why in settled]
        verdict: Verdict = "passed" if runnable else "no_verdict"
        if any(outcome.status != "skipped" for *_, outcome in settled):
            verdict = "failed"
        return Preview(tests=runnable, notes=notes, verdict=verdict)

    async def select(self, runner: Runner) -> dict[Framework, list[Test]]:
        """The tests that a run would account for."""
        runner.injection = self.injection
        listed = await list_suites(runner, self.suites, self.slots)
        chosen = self.selection.apply(
            {framework.suite.name: tests for framework, tests in listed.items()},
            complete=len(listed) == len(self.suites),
        )
        for framework in (framework for framework, tests in listed.items() if not tests):
            runner.report(_nothing_tested(f"{framework.suite.name} has no tests"))
        return {f: self._with_needs(f.suite, chosen[f.suite.name]) for f in listed}

    def fixed_batches(self, selected: Mapping[Framework, Sequence[Test]]) -> Recorded:
        """Tests that go into one process together, whatever their durations."""
        return self.recorded

    async def run(self, runner: Runner) -> None:
        selected = await self.select(runner)
        paces = RememberedPaces(runner, [framework.suite for framework in selected])
        tallies = [
            Tally(runner, framework, tests, paces.of_suite[framework.suite], self.retries)
            for framework, tests in selected.items()
        ]
        backlog = Backlog(self.slots, self.seed, self.fixed_batches(selected))
        for tally in tallies:
            backlog.offer(tally, tally.begin())
        try:
            async with AsyncExitStack() as lingering:
                await self._work_off(backlog, Shared(runner, self.seed, self.echo, lingering))
        finally:
            paces.save()
        for tally in tallies:
            tally.end()
            # One shard may well hold just the skipped tests of a suite that others do test.
            if set(tally.statuses.values()) == {"skipped"} and self.selection.shard.count == 1:
                runner.report(_nothing_tested(f"every test of {tally.suite.name} was skipped"))

    async def _work_off(self, backlog: Backlog, shared: Shared) -> None:
        running: dict[asyncio.Future[Watch], Batch] = {}
        try:
            while True:
                while batch := backlog.take(list(running.values())):
                    running[asyncio.ensure_future(_run_of(batch, shared).run())] = batch
                if not running:
                    return
                done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    watch, batch = task.result(), running.pop(task)
                    self.slots.release(batch.lease)
                    ready, retries = batch.tally.conclude(watch.outcomes)
                    rest = [watch.tests[id] for id in watch.unsettled()]
                    backlog.offer(batch.tally, rest + ready)
                    backlog.offer(batch.tally, retries, alone=True)
        finally:
            for task in running:
                task.cancel()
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


def injection_for(suites: Sequence[Suite], library: Path, method: Method) -> Injection:
    return prepare_injection(
        library,
        method,
        {name: value for suite in suites for name, value in suite.full_env.items()},
        programs=[suite.path for suite in suites],
        pythons=[suite.program for suite in suites if suite.framework == "pytest"],
        remote=any(suite.team and suite.team.remote for suite in suites),
    )


def _run_of(batch: Batch, shared: Shared) -> BatchRun:
    if batch.tally.suite.team is None:
        return BatchRun(batch, shared)
    from ringcheck.suites.multirank.batch import RanksBatchRun  # slow to import

    return RanksBatchRun(batch, shared)


def _nothing_tested(message: str) -> Finding:
    return Finding.of(NOTHING_TESTED, message)
