"""The plan of `bench --against`: probe both libraries, then time them in turns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ringcheck.analysis.comparison import is_mostly_unjudged
from ringcheck.analysis.stopping import (
    LOOKS_AFTER,
    SHARE_PER_LOOK,
    share_of_last_look,
    undecided_rows,
)
from ringcheck.bench.plan import Bench
from ringcheck.bench.request import BenchRequest, prepare
from ringcheck.experiments.blocks import Blocks, Rows
from ringcheck.experiments.outcome import Outcome
from ringcheck.experiments.record import record_comparison
from ringcheck.experiments.schedule import balanced_blocks
from ringcheck.experiments.variant import Variant
from ringcheck.host.gpus.inventory import GpuInventory
from ringcheck.model.bench.benchmarks import BASELINE, CANDIDATE
from ringcheck.model.bench.comparison import DEFAULT_BUDGET, DEFAULT_LAUNCHES, Comparison, Criteria
from ringcheck.model.errors import UsageError
from ringcheck.model.run import events
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import counted
from ringcheck.process.clock import awake_time
from ringcheck.runner.plan import Description, Preview
from ringcheck.runner.runner import Runner

_SUITE = "launches"


def prepare_baseline(
    library: Path, candidate: Bench, request: BenchRequest, inventory: GpuInventory
) -> Bench:
    """Returns the candidate's benchmark on another library."""
    request = replace(
        request,
        matrix=replace(request.matrix, floors=()),  # they are for the candidate
        choice=replace(request.choice, engine=candidate.setup.engine),
        launch=replace(request.launch, library=library),
    )
    try:
        return prepare(request, inventory)
    except UsageError as error:
        raise UsageError(str(error).replace("--library", "--against")) from None


@dataclass(frozen=True)
class AgainstPlan:
    baseline: Bench
    candidate: Bench
    criteria: Criteria
    launches: int | None = None  # None: until it is decided, or the budget is spent
    seed: int = 0
    budget: float = DEFAULT_BUDGET  # in seconds

    @property
    def fixed_launches(self) -> int | None:
        """A plain threshold has no interval that could say when it is decided."""
        return self.launches or (None if self.criteria.tolerance is None else DEFAULT_LAUNCHES)

    def describe(self) -> Description:
        return self.candidate.describe()

    async def preview(self, runner: Runner) -> Preview:
        fixed = self.fixed_launches
        each = (
            counted(fixed, "launch", "launches")
            if fixed
            else f"up to {self.budget:g} s of launches"
        )
        against = f"against  {self.baseline.setup.library}: a probe and {each} of each, in turns"
        return Preview([*self.candidate.lines(), against])

    async def run(self, runner: Runner) -> None:
        await _Run(self, runner).run()


class _Run:
    def __init__(self, plan: AgainstPlan, runner: Runner) -> None:
        self._plan, self._runner, self._blocks = plan, runner, Blocks(runner)
        self._baseline = Variant(runner, BASELINE, plan.baseline)
        self._candidate = Variant(runner, CANDIDATE, plan.candidate)
        self._deadline = awake_time() + plan.budget

    async def run(self) -> None:
        plan, baseline, candidate = self._plan, self._baseline, self._candidate
        fixed = plan.fixed_launches
        self._plan_cases("probe", *range(1, (fixed or LOOKS_AFTER[0]) + 1))
        for variant in (candidate, baseline):  # which warms up the hardware too
            if not self._accept(variant, "probe", await variant.probe()):
                return
        blocks = balanced_blocks([baseline, candidate], fixed or LOOKS_AFTER[-1], plan.seed)
        comparison = await (self._time_all if fixed else self._time_until_decided)(blocks)
        if comparison is None:
            return
        builds = [{each.digests for each in side.libraries} for side in (baseline, candidate)]
        if builds[0] == builds[1] and any(builds[0]):
            message = f"both sides ran the same build, {candidate.library}"
            self._runner.report(Finding.of("same_library", message))
        record_comparison(self._runner, comparison)

    async def _time_all(self, blocks: Sequence[Sequence[Variant]]) -> Comparison | None:
        for number, block in enumerate(blocks, 1):
            if not await self._time(number, block):
                return None
        return self._candidate.compare_with(self._baseline, self._plan.criteria)

    async def _time_until_decided(self, blocks: Sequence[Sequence[Variant]]) -> Comparison | None:
        rows = comparison = None
        for number, block in enumerate(blocks, 1):
            began = awake_time()
            if number > LOOKS_AFTER[0]:
                self._plan_cases(number)
            if not await self._time(number, block, rows):
                return None
            left = self._deadline - awake_time()
            self._runner.emit(events.LaunchesAdvanced(done=number, seconds_left=max(left, 0)))
            is_late = left < awake_time() - began and number >= LOOKS_AFTER[0]
            # Long launches get more time while they have shown nothing at all.
            if is_late and number < DEFAULT_LAUNCHES and _is_blind(self._compare()):
                is_late = False
            if is_late:
                return self._compare(share_of_last_look(number))
            if number in LOOKS_AFTER:
                comparison = self._compare()
                if not (rows := undecided_rows(comparison)):
                    break
        return comparison

    def _compare(self, risk_share: float = SHARE_PER_LOOK) -> Comparison:
        return self._candidate.compare_with(self._baseline, self._plan.criteria, risk_share)

    async def _time(self, number: int, block: Sequence[Variant], rows: Rows | None = None) -> bool:
        """Returns whether both launches ran right."""
        launches = self._blocks.time(block, rows)
        return all([self._accept(variant, number, outcome) async for variant, outcome in launches])

    def _plan_cases(self, *launches: object) -> None:
        ids = (f"{name}.{launch}" for launch in launches for name in (CANDIDATE, BASELINE))
        self._runner.emit(events.CasesPlanned(suite=_SUITE, ids=tuple(ids)))

    def _accept(self, variant: Variant, launch: object, outcome: Outcome) -> bool:
        variant.report(outcome)
        case = outcome.as_case(f"{variant.name}.{launch}", _SUITE)
        self._runner.emit(events.CaseEnded(case=case))
        return not outcome.failure


def _is_blind(comparison: Comparison) -> bool:
    return comparison.verdict == "no_verdict" and is_mostly_unjudged(comparison.sizes)
