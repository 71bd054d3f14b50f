"""Puts comparisons, and launches that were measured earlier, into a run's record."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ringcheck.analysis.comparison import describe_change, is_mostly_unjudged
from ringcheck.bench.recorder import Recorder
from ringcheck.model.bench.benchmarks import Benchmark
from ringcheck.model.bench.comparison import Comparison, Curve, Side
from ringcheck.model.run import events
from ringcheck.model.run.cases import Case, Status
from ringcheck.runner.plan import Description, Plan, RecordingPlan
from ringcheck.runner.runner import Runner

_SUITE = "compare"


def record_cases(runner: Runner, suite: str, cases: Sequence[Case]) -> None:
    """Records cases that were not planned ahead, since only the work could tell them."""
    runner.emit(events.CasesPlanned(suite=suite, ids=tuple(case.id for case in cases)))
    for case in cases:
        runner.emit(events.CaseEnded(case=case))


def record_launches(runner: Runner, launches: Iterable[Benchmark], variant: str) -> None:
    recorder = Recorder(runner)
    for launch in launches:
        recorder.describe_benchmark(replace(launch, job=None, variant=variant))
        for row in launch.rows:
            recorder.add_row(row)
        recorder.end_benchmark(launch.verdict, launch.reason)


def record_comparison(runner: Runner, comparison: Comparison) -> None:
    """Records it with a case per collective, type and operation, for JUnit readers to show."""
    by_series: dict[str, list[Curve]] = {}
    for curve in comparison.curves:
        by_series.setdefault(curve.series, []).append(curve)
    cases = [_case(series, curves, comparison) for series, curves in by_series.items()]
    if comparison.verdict == "failed" and all(case.status != "failed" for case in cases):
        cases.append(Case(id="values", suite=_SUITE, status="failed", reason=comparison.reason))
    record_cases(runner, _SUITE, cases)
    runner.emit(events.ComparisonMade(comparison=comparison))


def comparison_plan(sides: Iterable[Side], comparison: Comparison) -> Plan:
    async def record(runner: Runner) -> None:
        for side in sides:
            record_launches(runner, side.launches, side.name)
        record_comparison(runner, comparison)

    return RecordingPlan(Description("compare"), record)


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
    elif comparison.verdict == "no_verdict" or is_mostly_unjudged(
        [size for curve in curves for size in curve.sizes]
    ):
        status, reason = "skipped", "not judged"
    return Case(id=series, suite=_SUITE, status=status, reason=reason or None)
