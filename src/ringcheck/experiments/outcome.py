"""A benchmark that ran within a larger plan, as that plan sees it."""

from dataclasses import dataclass
from pathlib import Path

from ringcheck.bench.plan import Bench
from ringcheck.model.run.cases import FAILING, Case, Status
from ringcheck.model.run.result import RunResult
from ringcheck.runner.runner import Runner


@dataclass(frozen=True)
class Outcome:
    result: RunResult
    logs: list[Path]  # of each launch, and its debug files

    @property
    def job(self) -> int | None:
        """The first launch."""
        return next((benchmark.job for benchmark in self.result.benchmarks), None)

    @property
    def failure(self) -> str | None:
        """Why it failed, if it did. A lone case says more than the tally of the cases."""
        if self.result.verdict != "failed":
            return None
        errors = (f.message for f in self.result.findings if f.severity == "error")
        failed = (case.reason for case in self.result.cases if case.status in FAILING)
        return next(errors, None) or next(failed, None) or self.result.reason

    @property
    def why_empty(self) -> str | None:
        """Why it measured nothing, if so."""
        if any(row.bytes for benchmark in self.result.benchmarks for row in benchmark.rows):
            return None
        return next((c.reason for c in self.result.cases if c.reason), "nothing was measured")

    def as_case(self, id: str, suite: str) -> Case:
        """The whole of it as one case of the larger plan."""
        status: Status = "failed" if self.failure else "skipped" if self.why_empty else "passed"
        return Case(
            id=id,
            suite=suite,
            status=status,
            reason=self.failure or self.why_empty,
            seconds=sum(case.seconds or 0 for case in self.result.cases) or None,
            job=self.job,
        )


async def measure(runner: Runner, bench: Bench, variant: str, worker: int = 0) -> Outcome:
    result = await runner.run_nested(bench.run, variant, worker)
    logs = []
    for job in result.jobs:
        debug_logs = runner.directory.files_folder(job.id).glob("*.log")
        logs += [runner.directory.path / job.log, *sorted(debug_logs)]
    return Outcome(result, logs)
