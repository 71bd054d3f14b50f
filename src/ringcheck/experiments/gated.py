"""The plan of `bench --baseline`: another plan, and then its comparison with earlier runs."""

import asyncio
from dataclasses import dataclass

from ringcheck.results.gate.baseline import Gate
from ringcheck.runner.plan import Description, Plan, Preview
from ringcheck.runner.runner import Runner


@dataclass(frozen=True)
class GatedPlan:
    plan: Plan
    gate: Gate

    def describe(self) -> Description:
        return self.plan.describe()

    async def preview(self, runner: Runner) -> Preview:
        return await self.plan.preview(runner)

    async def run(self, runner: Runner) -> None:
        await self.plan.run(runner)
        for event in await asyncio.to_thread(self.gate.judge, runner.ledger.result()):
            runner.emit(event)
