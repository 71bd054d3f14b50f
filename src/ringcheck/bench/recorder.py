"""Puts what a benchmark finds into the record, the same way for either engine."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from ringcheck.model.bench.benchmarks import Benchmark, BenchmarkVerdict, Row
from ringcheck.model.run import events
from ringcheck.model.run.cases import FAILING, Case, Status
from ringcheck.model.run.findings import Finding
from ringcheck.runner.runner import Runner

SUITE = "bench"


@dataclass(frozen=True)
class VariantTag:
    """Marks a benchmark as a variant in a larger plan, which judges it: a failure may be meant."""

    name: str
    env: Mapping[str, str | None] = field(default_factory=dict)  # None unsets
    worker: int = 0


@dataclass
class Outcome:
    """What one pass through a matrix gave."""

    benchmarks: list[Benchmark] = field(default_factory=list)
    cases: list[Case] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # the likely root cause first
    logs: list[Path] = field(default_factory=list)  # of each launch, and its debug files
    exit_status: int | None = None  # of the last launch

    @property
    def job(self) -> int | None:
        """Of the first launch."""
        return next((benchmark.job for benchmark in self.benchmarks), None)

    @property
    def failure(self) -> str | None:
        """Why it is no evidence of right values, if it is not."""
        reasons = [
            *(finding.message for finding in self.findings if finding.severity == "error"),
            *(case.reason or case.status for case in self.cases if case.status in FAILING),
            *(each.reason or each.verdict for each in self.benchmarks if each.verdict != "ok"),
        ]
        return reasons[0] if reasons else None

    @property
    def why_empty(self) -> str | None:
        """Why it measured nothing, if so."""
        if any(row.bytes for benchmark in self.benchmarks for row in benchmark.rows):
            return None
        return next((case.reason for case in self.cases if case.reason), "nothing was measured")

    def as_case(self, id: str, suite: str) -> Case:
        """For a larger plan, in which the whole of it is one case."""
        status: Status = "failed" if self.failure else "skipped" if self.why_empty else "passed"
        return Case(
            id=id,
            suite=suite,
            status=status,
            reason=self.failure or self.why_empty,
            seconds=sum(case.seconds or 0 for case in self.cases) or None,
            job=self.job,
        )


class Recorder:
    """Of a variant only the rows are recorded; its cases and findings go to the larger plan."""

    def __init__(self, runner: Runner, variant: VariantTag | None) -> None:
        self.runner = runner
        self.variant = variant
        self.outcome = Outcome()
        self._index: int | None = None

    @property
    def in_benchmark(self) -> bool:
        return self._index is not None

    def plan(self, ids: tuple[str, ...]) -> None:
        self._emit_unless_variant(events.CasesPlanned(suite=SUITE, ids=ids))

    def end_case(
        self,
        id: str,
        status: Status,
        reason: str | None = None,
        *,
        seconds: float | None = None,
        job: int | None = None,
    ) -> None:
        case = Case(id=id, suite=SUITE, status=status, seconds=seconds, reason=reason, job=job)
        self.outcome.cases.append(case)
        self._emit_unless_variant(events.CaseEnded(case=case))

    def report(self, finding: Finding) -> None:
        if finding not in self.outcome.findings:
            self.outcome.findings.append(finding)
            self._emit_unless_variant(events.FindingMade(finding=finding))

    def report_all(self, findings: Iterable[Finding]) -> str | None:
        """Returns the message of the first error among them."""
        errors = []
        for finding in findings:
            self.report(finding)
            errors += [finding.message] if finding.severity == "error" else []
        return errors[0] if errors else None

    def describe_benchmark(self, benchmark: Benchmark) -> None:
        """Begins a benchmark, or says more about the one in progress."""
        if self._index is None:
            self._index = self.runner.new_benchmark_index()
        header = replace(benchmark, rows=(), variant=self.variant.name if self.variant else None)
        self.runner.emit(events.BenchmarkStarted(index=self._index, benchmark=header))

    def add_row(self, row: Row) -> None:
        assert self._index is not None
        self.runner.emit(events.RowMeasured(index=self._index, row=row))

    def end_benchmark(self, verdict: BenchmarkVerdict, reason: str | None) -> None:
        assert self._index is not None
        self.runner.emit(events.BenchmarkEnded(index=self._index, verdict=verdict, reason=reason))
        self.outcome.benchmarks.append(self.runner.ledger.benchmark(self._index))
        self._index = None

    def _emit_unless_variant(self, event: events.Event) -> None:
        if self.variant is None:
            self.runner.emit(event)
