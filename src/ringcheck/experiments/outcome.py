"""Runs a benchmark within a larger plan, and tells that plan how it went."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from ringcheck.bench.plan import Bench
from ringcheck.model.launch.machine import Library
from ringcheck.model.run.cases import FAILING, Case, Status
from ringcheck.model.run.findings import Finding
from ringcheck.model.run.result import RunResult
from ringcheck.runner.runner import Runner


@dataclass(frozen=True)
class Outcome:
    result: RunResult
    logs: list[Path]  # of each launch, and its debug files

    @property
    def job(self) -> int | None:
        """The id of its first launch."""
        return next((benchmark.job for benchmark in self.result.benchmarks), None)

    @property
    def libraries(self) -> tuple[Library, ...]:
        ranks = (rank for job in self.result.jobs for rank in job.ranks)
        return tuple(dict.fromkeys(each for rank in ranks for each in rank.libraries))

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.result.findings if finding.severity == "error"]

    @property
    def failure(self) -> str | None:
        """Why it failed, if it did: its first error, or else its first failed case."""
        if self.result.verdict != "failed":
            return None
        failed = (case.reason for case in self.result.cases if case.status in FAILING)
        return self.errors[0].message if self.errors else next(failed, None) or self.result.reason

    @property
    def why_empty(self) -> str | None:
        """Why it measured nothing, if so."""
        if any(row.bytes for benchmark in self.result.benchmarks for row in benchmark.rows):
            return None
        return next((c.reason for c in self.result.cases if c.reason), "nothing was measured")

    def finding(self, *codes: str) -> Finding | None:
        """Returns the first finding that has one of these codes."""
        return next((finding for finding in self.result.findings if finding.code in codes), None)

    def failed_by(self, error: Finding) -> "Outcome":
        findings = (error, *self.result.findings)
        return Outcome(replace(self.result, verdict="failed", findings=findings), self.logs)

    def output(self) -> Iterator[str]:
        """Yields the lines that its launches printed or logged."""
        for log in self.logs:
            with log.open(errors="replace") as lines:
                if log.parent.suffix != ".d":  # a launch's own log begins with its command
                    next((line for line in lines if not line.strip()), None)
                yield from lines

    def as_case(self, id: str, suite: str) -> Case:
        """Returns the whole benchmark as one case of the larger plan."""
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
