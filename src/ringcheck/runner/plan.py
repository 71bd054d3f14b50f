"""What every command builds from its options, and what one plan may ask of another."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from ringcheck.model.launch.environment import EnvChanges
from ringcheck.model.launch.machine import Gpu
from ringcheck.model.run.events import Event
from ringcheck.model.run.result import RunResult, Verdict
from ringcheck.runner.runner import Runner, Work


@dataclass(frozen=True)
class Description:
    """What the record says of a run before it begins."""

    command: str
    settings: Mapping[str, Any] = field(default_factory=dict)  # must hold no secret
    gpus: Sequence[Gpu] = ()
    env: EnvChanges = field(default_factory=dict)  # what the user changed


@dataclass(frozen=True)
class Preview:
    """What would run: benchmarks say it in `lines`, and test suites list their `tests`."""

    lines: Sequence[str] = ()
    tests: Sequence[tuple[str, str]] | None = None  # suite and id
    notes: Sequence[str] = ()  # on what would not run
    verdict: Verdict = "passed"


class Plan(Protocol):
    """Work whose options are settled. Another plan runs it with `runner.run_nested(plan.run, ...)`.

    Building one asks this machine's tools and blocks, so a running plan does that in a thread.
    """

    def describe(self) -> Description: ...

    async def preview(self, runner: Runner) -> Preview:
        """Lists the work without doing it. The runner's directory is a scratch one."""

    async def run(self, runner: Runner) -> None:
        """Plans its cases first, so that one which never ends counts as not run."""


@dataclass(frozen=True)
class RecordingPlan:
    """For a run that has nothing to launch, and only puts what is already known on record."""

    description: Description
    work: Work

    def describe(self) -> Description:
        return self.description

    async def preview(self, runner: Runner) -> Preview:
        return Preview()

    async def run(self, runner: Runner) -> None:
        await self.work(runner)


@dataclass(frozen=True)
class GatedPlan:
    """Runs another plan, and then has its result judged, as against earlier runs."""

    plan: Plan
    judge: Callable[[RunResult], Iterable[Event]]  # it may block

    def describe(self) -> Description:
        return self.plan.describe()

    async def preview(self, runner: Runner) -> Preview:
        return await self.plan.preview(runner)

    async def run(self, runner: Runner) -> None:
        await self.plan.run(runner)
        for event in await asyncio.to_thread(self.judge, runner.ledger.result()):
            runner.emit(event)
