"""The plan of `bench --against`: probe both libraries, then time them in turns."""

from dataclasses import dataclass, replace
from pathlib import Path

from ringcheck.bench.plan import Bench
from ringcheck.bench.request import BenchRequest, prepare
from ringcheck.experiments.record import record_comparison
from ringcheck.experiments.schedule import balanced_blocks
from ringcheck.experiments.variant import Variant
from ringcheck.host.gpus.inventory import GpuInventory
from ringcheck.model.bench.benchmarks import BASELINE, CANDIDATE
from ringcheck.model.bench.comparison import Criteria
from ringcheck.model.errors import UsageError
from ringcheck.model.run import events
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import counted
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
    launches: int
    seed: int

    def describe(self) -> Description:
        return self.candidate.describe()

    async def preview(self, runner: Runner) -> Preview:
        each = counted(self.launches, "launch", "launches")
        against = f"against  {self.baseline.setup.library}: a probe and {each} of each, in turns"
        return Preview([*self.candidate.lines(), against])

    async def run(self, runner: Runner) -> None:
        baseline = Variant(runner, BASELINE, self.baseline)
        candidate = Variant(runner, CANDIDATE, self.candidate)
        blocks = balanced_blocks([baseline, candidate], self.launches, self.seed)
        # Each side's probe comes first, and warms up the hardware too.
        steps = [(candidate, 0), (baseline, 0)]
        steps += [(variant, number) for number, block in enumerate(blocks, 1) for variant in block]
        ids = [f"{variant.name}.{number or 'probe'}" for variant, number in steps]
        runner.emit(events.CasesPlanned(suite=_SUITE, ids=tuple(ids)))
        for id, (variant, number) in zip(ids, steps, strict=True):
            outcome = await (variant.time() if number else variant.probe())
            variant.report(outcome)
            runner.emit(events.CaseEnded(case=outcome.as_case(id, _SUITE)))
            if outcome.failure:
                return
        builds = [{each.digests for each in side.libraries} for side in (baseline, candidate)]
        if builds[0] == builds[1] and any(builds[0]):
            message = f"both sides ran the same build, {candidate.library}"
            runner.report(Finding.of("same_library", message))
        record_comparison(runner, candidate.compare_with(baseline, self.criteria))
