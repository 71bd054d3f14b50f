"""Puts what a benchmark finds into the record, the same way for either engine."""

from collections.abc import Iterable

from msgspec.structs import replace

from ringcheck.model.bench.benchmarks import Benchmark, BenchmarkVerdict, Row
from ringcheck.model.run import events
from ringcheck.model.run.cases import Case, Status
from ringcheck.model.run.findings import Finding, first_error
from ringcheck.runner.runner import Runner

SUITE = "bench"


class Recorder:
    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self._reported: set[Finding] = set()
        self._index: int | None = None

    @property
    def in_benchmark(self) -> bool:
        return self._index is not None

    def plan(self, ids: tuple[str, ...]) -> None:
        self.runner.emit(events.CasesPlanned(suite=SUITE, ids=ids))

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
        self.runner.emit(events.CaseEnded(case=case))

    def report(self, finding: Finding) -> None:
        if finding not in self._reported:
            self._reported.add(finding)
            self.runner.report(finding)

    def report_all(self, findings: Iterable[Finding]) -> str | None:
        """Returns the message of the first error among them."""
        listed = list(findings)
        for finding in listed:
            self.report(finding)
        return first_error(listed)

    def describe_benchmark(self, benchmark: Benchmark) -> None:
        """Begins a benchmark, or says more about the one in progress."""
        if self._index is None:
            self._index = self.runner.new_benchmark_index()
        header = replace(benchmark, rows=())
        self.runner.emit(events.BenchmarkStarted(index=self._index, benchmark=header))

    def add_row(self, row: Row) -> None:
        assert self._index is not None
        self.runner.emit(events.RowMeasured(index=self._index, row=row))

    def end_benchmark(self, verdict: BenchmarkVerdict, reason: str | None) -> None:
        assert self._index is not None
        self.runner.emit(events.BenchmarkEnded(index=self._index, verdict=verdict, reason=reason))
        self._index = None
