"""Judges one launch against earlier ones, of which there may be too few for a statistical test.

The test finds small slowdowns where times are steady. With few or scattered launches it would miss
even a large one, so two plain thresholds stand behind it.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from statistics import median

from msgspec.structs import replace

from ringcheck.analysis.comparison import compare_sides
from ringcheck.analysis.intervals import MIN_LAUNCHES
from ringcheck.analysis.samples import collect
from ringcheck.model.bench.benchmarks import Benchmark, Measurement, Row
from ringcheck.model.bench.comparison import (
    Comparison,
    Criteria,
    Difference,
    Side,
    SizeRatio,
    format_change,
    format_percent,
)
from ringcheck.model.units import counted
from ringcheck.results.gate.stalls import without_stalls

_MIN_LIMIT, _MAX_LIMIT = 0.10, 0.25  # so much slower at neighbouring sizes fails
_LONE_FACTOR = 2.5  # times the limit, for one size by itself
_LIMIT_IN_DEVIATIONS = 3
_MIN_STEPS = 8  # from size to size, to tell how noisy they are
_SCORE_TOLERANCE = 0.05  # TheRock's rule


def judge_launch(baseline: Side, candidate: Side, criteria: Criteria) -> Comparison:
    """The comparison that decided, with a reason that says which rule it was."""
    baseline, stalls = without_stalls(baseline)
    found = _apply_rules(baseline, candidate, criteria)
    left_out = f"; {counted(stalls, 'time')} of a stalled run left out" if stalls else ""
    return replace(found, reason=found.reason + left_out)


def _apply_rules(baseline: Side, candidate: Side, criteria: Criteria) -> Comparison:
    asked = compare_sides(baseline, candidate, criteria)
    if asked.verdict == "failed" or criteria.tolerance is not None:
        return _against(asked)
    why = f"a statistical test needs {MIN_LAUNCHES - 1} earlier runs"
    if asked.detectable is not None:
        why = "they are too scattered for the statistical test"
    limit = _limit(asked)
    slowest = _against_slowest(_envelope(baseline, "slowest", max), candidate, limit)
    if slowest.verdict != "passed":
        return _by_threshold(slowest, why)
    typical = _threshold(_envelope(baseline, "median", median), candidate, _LONE_FACTOR * limit)
    if typical.verdict == "failed":
        doubt = "but one of them was about as slow; add --cycles, or pin a run"
        return replace(typical, verdict="no_verdict", reason=f"{_against(typical).reason}, {doubt}")
    if asked.verdict != "passed" and criteria.sensitivity is not None:
        return _against(asked)
    if asked.verdict == "passed":
        rest = "; some measurements were not compared" if asked.notes else ""
        passed = _against(replace(asked, reason=f"no slowdown was shown{rest}"))
    else:
        passed = _by_threshold(slowest, why)
    reach = [
        _smallest_stopped(*sizes, limit)
        for sizes in zip(asked.sizes, slowest.sizes, typical.sizes, strict=True)
    ]
    together = (
        f"by all rules together, the smallest detectable is {format_percent(median(reach))} at a "
        f"typical size and {format_percent(max(reach))} at the noisiest"
    )
    return replace(passed, reason=f"{passed.reason}; {together}", detectable=max(reach))


def _smallest_stopped(
    tested: SizeRatio, slowest: SizeRatio, typical: SizeRatio, limit: float
) -> float:
    """The smallest slowdown of a size and its neighbour that some rule would not have let pass."""
    beyond_slowest = slowest.baseline.time_us * (1 + limit) / typical.baseline.time_us - 1
    return min(tested.detectable or math.inf, beyond_slowest, _LONE_FACTOR * limit)


def judge_scores(
    scores: Mapping[str, tuple[float, float]], baseline: str, tolerance: float | None
) -> Comparison:
    """Judges by a baseline without sizes. Each name has its last good score and its score now."""
    tolerance = _SCORE_TOLERANCE if tolerance is None else tolerance
    ratios = {name: now / before for name, (before, now) in scores.items()}
    worst = min(ratios, key=ratios.__getitem__)
    before, now = scores[worst]
    lower = f"{worst} averages {now:,.4g} GB/s, {format_change(ratios[worst])} from {before:,.4g}"
    failed = ratios[worst] < 1 - tolerance - 1e-12
    fine = f"no average bus bandwidth is more than {format_percent(tolerance)} lower"
    draft = Comparison(
        verdict="failed" if failed else "passed",
        reason=lower if failed else fine,
        baseline=baseline,
        candidate="this run",
        method="threshold",
        criteria=Criteria(tolerance=tolerance),
        differences=tuple(
            Difference(f"{name}, average GB/s", f"{old:,.4g}", f"{new:,.4g}")
            for name, (old, new) in scores.items()
        ),
    )
    return _by_threshold(draft, "it has one average for all sizes")


def _limit(comparison: Comparison) -> float:
    """The threshold, which is wider where sizes disagree: a real change moves neighbours alike."""
    steps = [
        abs(math.log(larger.ratio / smaller.ratio))
        for curve in comparison.curves
        for smaller, larger in pairwise(curve.sizes)
    ]
    # Of normal noise, the median step between two values is about one standard deviation.
    noise = median(steps) if len(steps) >= _MIN_STEPS else 0
    return min(max(round(_LIMIT_IN_DEVIATIONS * noise, 2), _MIN_LIMIT), _MAX_LIMIT)


def _against_slowest(slowest: Side, candidate: Side, limit: float) -> Comparison:
    """Applies the threshold, leniently to a lone size: one of dozens is often off by chance."""
    strict = _threshold(slowest, candidate, limit)
    lone = [
        change.first_bytes == change.last_bytes and len(curve.sizes) > 1
        for curve in strict.curves
        for change in curve.changes
        if change.shift == "slower"
    ]
    if not (lone and all(lone)):
        return strict
    lenient = _threshold(slowest, candidate, _LONE_FACTOR * limit)
    if lenient.verdict != "passed":
        return lenient
    return replace(lenient, reason=f"{lenient.reason}; taken for noise: {strict.reason}")


def _threshold(baseline: Side, candidate: Side, tolerance: float) -> Comparison:
    return compare_sides(baseline, candidate, Criteria(tolerance=tolerance))


def _against(comparison: Comparison) -> Comparison:
    return replace(comparison, reason=f"against {comparison.baseline}, {comparison.reason}")


def _by_threshold(comparison: Comparison, why: str) -> Comparison:
    if comparison.verdict == "no_verdict":
        return _against(comparison)
    limit = format_percent(comparison.criteria.tolerance or 0)
    reason = f"{_against(comparison).reason} (a plain {limit} threshold decided: {why})"
    return replace(comparison, reason=reason)


def _envelope(side: Side, name: str, pick: Callable[[Iterable[float]], float]) -> Side:
    """One launch for each curve, with the time that `pick` takes from all launches at each size."""
    samples = collect(side.launches)
    if all(len(sample.log_times) == 1 for sizes in samples.values() for sample in sizes.values()):
        return side
    launches: list[Benchmark] = []
    for key, sizes in samples.items():
        rows = []
        for size, sample in sizes.items():
            time_us = math.exp(pick(sample.log_times.values()))
            busbw = None if sample.bus_bytes is None else sample.bus_bytes / time_us
            cell = Measurement(time_us, None, busbw, None)
            cells = (cell, None) if key.placement == "out_of_place" else (None, cell)
            rows.append(Row(size, key.dtype, key.op, 0, *cells))
        newest = min(launch for sample in sizes.values() for launch in sample.log_times)
        launches.append(replace(side.launches[newest], rows=tuple(rows)))
    return replace(side, name=f"the {name} of {side.name}", launches=tuple(launches))
