"""Folds the events of a run into its result."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec.structs import replace

from ringcheck.model.bench.benchmarks import Benchmark, Row, average_busbw, were_checked
from ringcheck.model.run import events
from ringcheck.model.run.cases import Case
from ringcheck.model.run.findings import worst_first
from ringcheck.model.run.result import JobResult, RunResult
from ringcheck.model.run.verdict import judge_run

# Told of each event, after the ledger has taken it in.
Listener = Callable[[events.Event, "Ledger"], None]
_Event = TypeVar("_Event")


class Ledger:
    """Gives a true result after any event, so a killed run still has one."""

    def __init__(self, run: events.RunInfo) -> None:
        self._run = run
        self._cases: dict[tuple[str, str], Case] = {}
        self._jobs: dict[int, JobResult] = {}
        self._benchmarks: dict[int, Benchmark] = {}
        self._rows: dict[int, list[Row]] = {}
        self._others: dict[type, list[Any]] = defaultdict(list)  # these change no earlier event

    def add(self, event: events.Event) -> None:
        jobs, benchmarks = self._jobs, self._benchmarks
        match event:
            case events.CaseEnded(case):
                self._cases[case.suite, case.id] = case
            case events.CasesPlanned(suite, ids):
                for id in ids:
                    self._cases.setdefault((suite, id), Case(id=id, suite=suite, status="not_run"))
            case events.JobStarted(job, name, at, worker, log, suite, cases, launcher):
                jobs[job] = JobResult(
                    id=job,
                    name=name,
                    worker=worker,
                    log=log,
                    suite=suite,
                    cases=cases,
                    started=at,
                    launcher=launcher,
                )
            case events.RanksStarted(job, ranks):
                jobs[job] = replace(jobs[job], ranks=ranks)
            case events.JobEnded(job, at, exit_status, stacks):
                jobs[job] = replace(jobs[job], ended=at, exit_status=exit_status, stacks=stacks)
            case events.BenchmarkStarted(index, benchmark):
                benchmarks[index] = replace(benchmark, verdict="truncated", reason="did not finish")
                self._rows.setdefault(index, [])
            case events.RowMeasured(index, row):
                self._rows[index].append(row)
            case events.BenchmarkEnded(index, verdict, reason):
                benchmarks[index] = replace(benchmarks[index], verdict=verdict, reason=reason)
            case _:
                self._others[type(event)].append(event)

    def _all(self, kind: type[_Event]) -> list[_Event]:
        return self._others[kind]

    def _latest(self, kind: type[_Event]) -> _Event | None:
        return next(reversed(self._all(kind)), None)

    def benchmark(self, index: int) -> Benchmark:
        rows = tuple(self._rows[index])
        return replace(
            self._benchmarks[index],
            rows=rows,
            checked=were_checked(rows),
            avg_busbw=average_busbw(rows),
        )

    def result(self) -> RunResult:
        end = self._latest(events.RunEnded)
        judged, tuned = self._latest(events.FleetJudged), self._latest(events.TuningFound)
        checked, compared = self._latest(events.CheckAdvanced), self._latest(events.TestsCompared)
        bisected = self._latest(events.BisectionAdvanced)
        variants = {each.variant.name: each.variant for each in self._all(events.VariantProbed)}
        unjudged = RunResult(
            format=events.FORMAT,
            verdict="no_verdict",
            reason="",
            signal=end.signal if end else None,
            seconds=end.at if end else None,
            run=self._run,
            cases=tuple(self._cases.values()),
            benchmarks=tuple(map(self.benchmark, self._benchmarks)),
            findings=tuple(worst_first(each.finding for each in self._all(events.FindingMade))),
            jobs=tuple(self._jobs.values()),
            comparisons=tuple(each.comparison for each in self._all(events.ComparisonMade)),
            fleet=judged.fleet if judged else None,
            tuning=tuned.tuning if tuned else None,
            variants=tuple(variants.values()),
            refused=bool(end and end.refusal is not None),
            check=checked.check if checked else None,
            changes=compared.changes if compared else None,
            bisect=bisected.bisection if bisected else None,
        )
        verdict, reason = judge_run(unjudged, end)
        return replace(unjudged, verdict=verdict, reason=reason)
