"""The plan of `bench --against`: two libraries, launched in turns."""

from dataclasses import dataclass

from ringcheck.analysis.comparison import compare_sides
from ringcheck.bench.recorder import Outcome
from ringcheck.bench.request import Bench
from ringcheck.experiments.arm import Arm, failure_of, why_empty
from ringcheck.experiments.record import record_comparison
from ringcheck.experiments.schedule import balanced_blocks
from ringcheck.model import events
from ringcheck.model.benchmarks import BASELINE, CANDIDATE
from ringcheck.model.cases import Case, Status
from ringcheck.model.comparison import Criteria
from ringcheck.model.units import counted
from ringcheck.runner.runner import Runner

_SUITE = "launches"


@dataclass(frozen=True)
class AgainstPlan:
    baseline: Bench
    candidate: Bench
    criteria: Criteria
    launches: int
    seed: int

    def describe(self) -> str:
        each = counted(self.launches, "launch", "launches")
        return f"against  {self.baseline.setup.library}: a probe and {each} of each, in turns"

    async def run(self, runner: Runner) -> None:
        baseline, candidate = Arm(BASELINE, self.baseline), Arm(CANDIDATE, self.candidate)
        blocks = balanced_blocks([baseline, candidate], self.launches, self.seed)
        # Each side's probe comes first, and warms up the machine too.
        steps = [(candidate, 0), (baseline, 0)]
        steps += [(arm, number) for number, block in enumerate(blocks, 1) for arm in block]
        ids = [f"{arm.name}.{number or 'probe'}" for arm, number in steps]
        runner.emit(events.CasesPlanned(suite=_SUITE, ids=tuple(ids)))
        for id, (arm, number) in zip(ids, steps, strict=True):
            outcome = await (arm.time(runner) if number else arm.probe(runner, {}))
            arm.report(runner, outcome)
            runner.emit(events.CaseEnded(case=_case(id, outcome)))
            if failure_of(outcome):
                return
        comparison = compare_sides(baseline.side(), candidate.side(), self.criteria, paired=True)
        record_comparison(runner, comparison)


def _case(id: str, outcome: Outcome) -> Case:
    failure, empty = failure_of(outcome), why_empty(outcome)
    status: Status = "failed" if failure else "skipped" if empty else "passed"
    seconds = sum(case.seconds or 0 for case in outcome.cases) or None
    job = next((benchmark.job for benchmark in outcome.benchmarks), None)
    return Case(
        id=id, suite=_SUITE, status=status, reason=failure or empty, seconds=seconds, job=job
    )
