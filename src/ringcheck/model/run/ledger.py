"""Folds the events of a run into its result."""

from collections.abc import Callable

from msgspec.structs import replace

from ringcheck.model.bench.benchmarks import Benchmark, Row, average_busbw, were_checked
from ringcheck.model.bench.comparison import Comparison
from ringcheck.model.run import events
from ringcheck.model.run.cases import Case
from ringcheck.model.run.findings import Finding, worst_first
from ringcheck.model.run.fleet import Fleet
from ringcheck.model.run.result import JobResult, RunResult
from ringcheck.model.run.tuning import Tuning
from ringcheck.model.run.variants import ProbedVariant
from ringcheck.model.run.verdict import judge_run

# Told of each event, after the ledger has taken it in.
Listener = Callable[[events.Event, "Ledger"], None]


class Ledger:
    """Gives a true result after any event, so a killed run still has one."""

    def __init__(self, run: events.RunInfo) -> None:
        self._run = run
        self._end: events.RunEnded | None = None
        self._cases: dict[tuple[str, str], Case] = {}
        self._jobs: dict[int, JobResult] = {}
        self._benchmarks: dict[int, Benchmark] = {}
        self._rows: dict[int, list[Row]] = {}
        self._findings: list[Finding] = []
        self._comparisons: list[Comparison] = []
        self._fleet: Fleet | None = None
        self._tuning: Tuning | None = None
        self._variants: dict[str, ProbedVariant] = {}

    def add(self, event: events.Event) -> None:
        match event:
            case events.CaseEnded(case):
                self._cases[case.suite, case.id] = case
            case events.CasesPlanned(suite, ids):
                for id in ids:
                    self._cases.setdefault((suite, id), Case(id=id, suite=suite, status="not_run"))
            case events.FindingMade(finding):
                self._findings.append(finding)
            case events.ComparisonMade(comparison):
                self._comparisons.append(comparison)
            case events.JobStarted() | events.RanksStarted() | events.JobEnded():
                self._add_to_job(event)
            case events.BenchmarkStarted() | events.RowMeasured() | events.BenchmarkEnded():
                self._add_to_benchmark(event)
            case _:
                self._conclude(event)

    def _conclude(self, event: events.Event) -> None:
        match event:
            case events.FleetJudged(fleet):
                self._fleet = fleet
            case events.TuningFound(tuning):
                self._tuning = tuning
            case events.VariantProbed(variant):
                self._variants[variant.name] = variant
            case events.RunEnded():
                self._end = event

    def _add_to_job(self, event: events.JobStarted | events.RanksStarted | events.JobEnded) -> None:
        jobs = self._jobs
        match event:
            case events.JobStarted(job, name, at, worker, log, suite, cases):
                jobs[job] = JobResult(
                    id=job, name=name, worker=worker, log=log, suite=suite, cases=cases, started=at
                )
            case events.RanksStarted(job, ranks):
                jobs[job] = replace(jobs[job], ranks=ranks)
            case events.JobEnded(job, at, exit_status):
                jobs[job] = replace(jobs[job], ended=at, exit_status=exit_status)

    def _add_to_benchmark(
        self, event: events.BenchmarkStarted | events.RowMeasured | events.BenchmarkEnded
    ) -> None:
        benchmarks = self._benchmarks
        match event:
            case events.BenchmarkStarted(index, benchmark):
                benchmarks[index] = replace(benchmark, verdict="truncated", reason="did not finish")
                self._rows.setdefault(index, [])
            case events.RowMeasured(index, row):
                self._rows[index].append(row)
            case events.BenchmarkEnded(index, verdict, reason):
                benchmarks[index] = replace(benchmarks[index], verdict=verdict, reason=reason)

    def benchmark(self, index: int) -> Benchmark:
        rows = tuple(self._rows[index])
        return replace(
            self._benchmarks[index],
            rows=rows,
            checked=were_checked(rows),
            avg_busbw=average_busbw(rows),
        )

    def result(self) -> RunResult:
        unjudged = RunResult(
            format=events.FORMAT,
            verdict="no_verdict",
            reason="",
            signal=self._end.signal if self._end else None,
            seconds=self._end.at if self._end else None,
            run=self._run,
            cases=tuple(self._cases.values()),
            benchmarks=tuple(map(self.benchmark, self._benchmarks)),
            findings=tuple(worst_first(self._findings)),
            jobs=tuple(self._jobs.values()),
            comparisons=tuple(self._comparisons),
            fleet=self._fleet,
            tuning=self._tuning,
            variants=tuple(self._variants.values()),
            refused=bool(self._end and self._end.refusal is not None),
        )
        verdict, reason = judge_run(unjudged, self._end)
        return replace(unjudged, verdict=verdict, reason=reason)
