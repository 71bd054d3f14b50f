"""Judges a candidate's launches against a baseline's."""

import math
from collections.abc import Sequence
from statistics import median
from typing import Literal

from msgspec.structs import replace

from ringcheck.analysis.curves import Judge
from ringcheck.analysis.differences import find_differences, unmatched
from ringcheck.analysis.doubts import find_doubts
from ringcheck.analysis.intervals import MIN_LAUNCHES, can_pair
from ringcheck.analysis.samples import Samples, collect
from ringcheck.model.bench.comparison import (
    Change,
    Comparison,
    Criteria,
    Curve,
    CurveKey,
    Method,
    Side,
    SizeRatio,
    format_percent,
)
from ringcheck.model.units import counted, first_few, format_size

_Ruling = tuple[Literal["passed", "failed", "no_verdict"], str]
_MAX_NAMED = 20
_SAYS_LITTLE = 0.2  # a detectable slowdown


def compare_sides(
    baseline: Side,
    candidate: Side,
    criteria: Criteria,
    *,
    paired: bool = False,
    risk_share: float = 1,
) -> Comparison:
    """With `paired`, the n-th launches of the two sides ran next to each other in time.

    One side may have a single launch, if the other has three or more. `risk_share` is the part
    of the risk of a false alarm that this look at the launches may take.
    """
    sound = tuple(launch for launch in baseline.launches if launch.verdict != "wrong")
    notes = [*baseline.notes, *candidate.notes]
    notes += (f"a launch of the baseline failed: {failure}" for failure in baseline.failures)
    notes += (f"a launch of the candidate failed: {failure}" for failure in candidate.failures)
    notes += (*baseline.doubts, *candidate.doubts)
    if dropped := len(baseline.launches) - len(sound):
        launches = counted(dropped, "launch", "launches")
        notes.append(f"left out for wrong values: {launches} of the baseline")
    baseline = replace(baseline, launches=sound)
    before, after = collect(baseline.launches), collect(candidate.launches)
    notes += unmatched("baseline", before, after) + unmatched("candidate", after, before)
    differences = find_differences(baseline, candidate)
    comparable = not any(difference.blocking for difference in differences)
    curves = Judge(baseline, candidate, criteria, paired, comparable, risk_share).curves(
        before, after
    )
    limits = [size.detectable for curve in curves for size in curve.sizes]
    draft = Comparison(
        verdict="no_verdict",
        reason="",
        baseline=baseline.name,
        candidate=candidate.name,
        method=_method(criteria, curves, paired),
        criteria=criteria,
        detectable=None if None in limits else max(filter(None, limits), default=None),
        curves=curves,
        differences=differences,
        notes=tuple(notes),
    )
    ruling = _broken(candidate) or _slower(curves) or _unsure(draft)
    verdict, reason = ruling or _suspect(draft, before, after) or _pass(draft)
    # A doubt, such as a mix of two collectives, may be the very cause of the noise.
    is_blind = verdict == "no_verdict" and comparable and any(s.is_blind for s in draft.sizes)
    if (verdict == "passed" or is_blind) and (
        doubt := next(find_doubts(candidate, before, after), None)
    ):
        verdict, reason = "no_verdict", doubt
    notes += (
        f"the {side.name}'s files that are no launches: {first_few(side.passed_over, _MAX_NAMED)}"
        for side in (baseline, candidate)
        if side.passed_over
    )
    return replace(draft, verdict=verdict, reason=reason, notes=tuple(notes))


def is_mostly_unjudged(sizes: Sequence[SizeRatio]) -> bool:
    return 2 * sum(size.shift == "unjudged" for size in sizes) > len(sizes)


def describe_change(curve: Curve, change: Change) -> str:
    """`all_reduce_float_sum is 12% slower from 1 MiB to 8 MiB, in place`."""
    first, last = format_size(change.first_bytes), format_size(change.last_bytes)
    where = f"at {first}" if first == last else f"from {first} to {last}"
    amount = format_percent(abs(change.ratio - 1))
    return f"{curve.series} is {amount} {change.shift} {where}, {curve.placement.replace('_', ' ')}"


def _method(criteria: Criteria, curves: Sequence[Curve], paired: bool) -> Method:
    if criteria.tolerance is not None:
        return "threshold"
    counts = ((s.baseline.launches, s.candidate.launches) for c in curves for s in c.sizes)
    return "paired" if paired and all(can_pair(*count) for count in counts) else "unpaired"


def _broken(candidate: Side) -> _Ruling | None:
    for launch in sorted(candidate.launches, key=lambda launch: launch.verdict != "wrong"):
        if launch.verdict != "ok":
            what = "has wrong values" if launch.verdict == "wrong" else "did not run to its end"
            why = f": {launch.reason}" if launch.reason else ""
            return "failed", f"the candidate's {launch.collective or 'benchmark'} {what}{why}"
    if candidate.failures:
        first, *others = candidate.failures
        more = f"; {len(others):,} more failed" if others else ""
        return "failed", f"a launch of the candidate failed: {first}{more}"
    return None


def _slower(curves: Sequence[Curve]) -> _Ruling | None:
    found = [(c, change) for c in curves for change in c.changes if change.shift == "slower"]
    if not found:
        return None
    worst = describe_change(*max(found, key=lambda pair: pair[1].ratio))
    return "failed", worst + (f"; {counted(len(found) - 1, 'more slowdown')}" if found[1:] else "")


def _unsure(draft: Comparison) -> _Ruling | None:
    if blocking := [difference for difference in draft.differences if difference.blocking]:
        what = "; ".join(f"{d.name}: {d.baseline} against {d.candidate}" for d in blocking)
        return "no_verdict", f"the sides were not measured alike ({what})"
    sizes = draft.sizes
    if not sizes:
        why = f": {draft.notes[0]}" if draft.notes else ""
        return "no_verdict", f"the sides have no measurement in common{why}"
    if short := [size for size in sizes if size.shift == "unjudged" and not size.is_blind]:
        where = (
            "" if len(short) == len(sizes) else f" for {len(short)} of {len(sizes)} measurements"
        )
        return "no_verdict", (
            f"too few launches{where} ({short[0].baseline.launches} against "
            f"{short[0].candidate.launches}) to tell a change from noise; it takes at least "
            f"{MIN_LAUNCHES} in all, or a plain threshold such as --tolerance 5%"
        )
    wanted = draft.criteria.sensitivity
    if wanted is not None and (draft.detectable or 0) > wanted:
        noisiest = max(sizes, key=lambda size: size.detectable or 0)
        return "no_verdict", (
            f"too noisy to show a slowdown of {format_percent(wanted)}: at "
            f"{format_size(noisiest.bytes)} it would take {_limit(draft.detectable)}; "
            "add launches or iterations"
        )
    if is_mostly_unjudged(sizes):
        return "no_verdict", f"too noisy: {_blindness(draft)}; add launches or iterations"
    return None


def _suspect(draft: Comparison, before: Samples, after: Samples) -> _Ruling | None:
    """A fault that is slow and erratic widens its own interval, which must not let it pass."""
    for curve in draft.curves:
        key = CurveKey(curve.collective, curve.dtype, curve.op, curve.ranks, curve.placement)
        for size in (size.bytes for size in curve.sizes if size.is_blind):
            old, new = (side[key][size].log_times.values() for side in (before, after))
            gap = max(min(new) - median(old), median(new) - max(old))
            if gap > math.log1p(draft.criteria.max_detectable):
                typical = format_percent(math.expm1(median(new) - median(old)))
                return "no_verdict", (
                    f"{curve.series} is too noisy to judge at {format_size(size)}, but the "
                    f"candidate's typical launch is {typical} slower there; add launches"
                )
    return None


def _pass(draft: Comparison) -> _Ruling:
    criteria = draft.criteria
    if criteria.tolerance is not None:
        reason = f"no size is more than {format_percent(criteria.tolerance)} slower"
    else:
        limits = [size.detectable or 0 for size in draft.sizes if not size.is_blind]
        typical = median(limits)
        reason = (
            f"no slowdown beyond {format_percent(criteria.margin)} was shown; the smallest "
            f"detectable is {_limit(min(limits))}"
        )
        if len(limits) > 1:
            reason += (
                f" at the steadiest size, {_limit(typical)} at a typical one and "
                f"{_limit(max(limits))} at the noisiest"
            )
        if typical > _SAYS_LITTLE:
            reason += ", so this says little: add launches or cycles, or set --sensitivity"
        if len(limits) < len(draft.sizes):
            reason += f"; {_blindness(draft)}, so those were not judged"
    return "passed", reason + ("; some measurements were not compared" if draft.notes else "")


def _blindness(draft: Comparison) -> str:
    sizes = draft.sizes
    return (
        f"not even {format_percent(draft.criteria.max_detectable)} could have been shown in "
        f"{sum(size.is_blind for size in sizes)} of {counted(len(sizes), 'measurement')}"
    )


def _limit(slowdown: float | None) -> str:
    return "over 1,000%" if slowdown is None or slowdown > 10 else format_percent(slowdown)
