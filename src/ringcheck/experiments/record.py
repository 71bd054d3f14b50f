"""Puts comparisons, and launches that were measured earlier, into a run's record."""

from collections.abc import Iterable

from msgspec.structs import replace

from ringcheck.analysis.comparison import describe_change
from ringcheck.model.bench.benchmarks import Benchmark
from ringcheck.model.bench.comparison import Comparison, Curve
from ringcheck.model.run import events
from ringcheck.model.run.cases import Case, Status
from ringcheck.runner.runner import Runner

_SUITE = "compare"


def record_launches(runner: Runner, launches: Iterable[Benchmark], variant: str) -> None:
    for launch in launches:
        index = runner.new_benchmark_index()
        header = replace(launch, rows=(), job=None, variant=variant)
        runner.emit(events.BenchmarkStarted(index=index, benchmark=header))
        for row in launch.rows:
            runner.emit(events.RowMeasured(index=index, row=row))
        runner.emit(
            events.BenchmarkEnded(index=index, verdict=launch.verdict, reason=launch.reason)
        )


def record_comparison(runner: Runner, comparison: Comparison) -> None:
    """With a case for each collective, type and operation, which is what JUnit readers show."""
    by_series: dict[str, list[Curve]] = {}
    for curve in comparison.curves:
        by_series.setdefault(curve.series, []).append(curve)
    cases = [_case(series, curves, comparison) for series, curves in by_series.items()]
    if comparison.verdict == "failed" and all(case.status != "failed" for case in cases):
        cases.append(Case(id="values", suite=_SUITE, status="failed", reason=comparison.reason))
    runner.emit(events.CasesPlanned(suite=_SUITE, ids=tuple(case.id for case in cases)))
    for case in cases:
        runner.emit(events.CaseEnded(case=case))
    runner.emit(events.ComparisonMade(comparison=comparison))


def _case(series: str, curves: list[Curve], comparison: Comparison) -> Case:
    status: Status = "passed"
    reason = "; ".join(
        describe_change(curve, change)
        for curve in curves
        for change in curve.changes
        if change.shift == "slower"
    )
    if reason:
        status = "failed"
    elif comparison.verdict == "no_verdict" or any(
        size.shift == "unjudged" for curve in curves for size in curve.sizes
    ):
        status, reason = "skipped", "not judged"
    return Case(id=series, suite=_SUITE, status=status, reason=reason or None)
