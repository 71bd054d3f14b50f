"""Runs some tests in one process, without a bearing on the run's cases, findings or proof."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from typing import Any

from ringcheck.process.clock import awake_time
from ringcheck.process.deadline import within
from ringcheck.process.lines import LineSplitter
from ringcheck.runner.runner import Runner
from ringcheck.runner.slots import Slots
from ringcheck.store.durations import Durations
from ringcheck.suites.batches.backlog import Batch
from ringcheck.suites.batches.pace import Pace
from ringcheck.suites.batches.run import Shared, run_batch
from ringcheck.suites.batches.tally import Tally
from ringcheck.suites.investigation.failure import Failure
from ringcheck.suites.suite import Outcome


@dataclass(frozen=True)
class Trials:
    runner: Runner
    slots: Slots
    deadline: float | None = None

    async def run(
        self,
        failure: Failure,
        ids: Sequence[str],
        on_line: Callable[[bytes], None] = lambda _: None,
        **changes: Any,
    ) -> dict[str, Outcome]:
        """Runs tests of the failure's suite, with these changes to the suite's fields.

        Raises `asyncio.TimeoutError` at the deadline, or at once if the tests would overrun it.
        """
        left = None if self.deadline is None else self.deadline - awake_time()
        measured = failure.tally.pace.measured.tests
        if left is not None and sum(measured.get(id, 0) for id in ids) >= left:
            raise asyncio.TimeoutError
        framework = failure.tally.framework.with_suite(replace(failure.tally.suite, **changes))
        tests = [failure.tally.tests[id] for id in ids]
        outcomes: dict[str, Outcome] = {}
        lines = LineSplitter(on_line)

        async def work(runner: Runner) -> None:
            runner.injection = self.runner.injection
            tally = Tally(runner, framework, tests, Pace(Durations()), retries=0)
            async with self.slots.turn(tests[0].needs) as lease, AsyncExitStack() as lingering:
                shared = Shared(runner, lambda _, chunk: lines(chunk), lingering)
                results = await run_batch(Batch(tally, tests, lease, failure.seed), shared)
                outcomes.update(results.outcomes)

        await within(self.runner.run_nested(work, "again"), left)
        lines.flush()
        return outcomes
