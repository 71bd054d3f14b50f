"""Judges revisions by their times beside the good end's, where a slowdown shows best."""

import dataclasses
from typing import NamedTuple

from msgspec.structs import replace

from ringcheck.analysis.comparison import describe_change
from ringcheck.bisection.judge import Contrast
from ringcheck.bisection.trials import Trials
from ringcheck.bisection.work.bench import BenchWork, Sizes
from ringcheck.bisection.work.trial import Trial
from ringcheck.model.bench.comparison import (
    Change,
    Criteria,
    Curve,
    CurveKey,
    SizeRatio,
    format_change,
)
from ringcheck.model.run.bisection import Mark, Revision
from ringcheck.model.units import format_size

# Shares of the slowdown between the ends: what is too small to count, and what a comparison must
# rule out before it may end.
_MARGIN, _RULED_OUT_BY_A_STEP, _RULED_OUT_OF_THE_REST = 1 / 8, 0.9, 1 / 3
_MAX_MARGIN = 0.1
_FAR_BEYOND = 1.5  # times the slowdown between the ends
_TRIES = 2  # of a step that is too noisy


class _Point(NamedTuple):
    """One size of one curve in a comparison."""

    curve: Curve
    size: SizeRatio

    @property
    def key(self) -> CurveKey:
        curve = self.curve
        return CurveKey(curve.collective, curve.dtype, curve.op, curve.ranks, curve.placement)

    @property
    def place(self) -> tuple[CurveKey, int]:
        return self.key, self.size.bytes

    @property
    def is_slower(self) -> bool:
        return self.size.shift == "slower"

    def describe(self) -> str:
        at, ratio = self.size.bytes, self.size.ratio
        change = Change(shift="slower", first_bytes=at, last_bytes=at, ratio=ratio)
        return describe_change(self.curve, change)

    def figures(self) -> str:
        size = self.size
        figures = f"{format_change(size.ratio)} at {format_size(size.bytes)}"
        if size.low is None or size.high is None:
            return figures
        if self.is_slower and size.low <= 1:
            return f"{figures}, shown together with its neighbours"
        return f"{figures} ({format_change(size.low)} to {format_change(size.high)})"


async def find_slowdown(
    trials: Trials,
    work: BenchWork,
    good: Revision,
    bad: Revision,
    sizes: Sizes | None = None,
    criteria: Criteria | None = None,
) -> Contrast:
    """Compares two ends, by default over all of the benchmark and with the user's criteria."""
    criteria = criteria or work.criteria
    trial = await trials.run(work.compare, [good, bad], sizes=sizes, criteria=criteria)
    points = _points(trial)
    if best := _most_clearly_slower(points):
        trials.note(bad, "bad", f"against {good.name}: {best.describe()}")
        # The comparison ended at the first slowdown that it showed, and others may be as large.
        suspect = [p for p in points if p.is_slower or p.size.ratio > 1 + criteria.margin]
        judge = SlowdownJudge(trials, work, good, best, suspect)
        return Contrast(True, best.describe(), best.size.ratio, judge)
    if trial.comparison and trial.comparison.verdict == "passed":
        trials.note(bad, "good", f"not slower than {good.name}")
        return Contrast(False, f"{bad.name} is not slower than {good.name}: {trial.reason}")
    trials.note(bad, "skipped", f"not compared with {good.name}: {trial.reason}")
    return Contrast(None, f"{bad.name}: {trial.reason}")


@dataclasses.dataclass
class SlowdownJudge:
    trials: Trials
    work: BenchWork
    good: Revision
    best: _Point  # where the bad end shows the slowdown best
    suspect: list[_Point]  # where it may have one
    is_careful: bool = False
    is_explained: bool = False  # all of it, by the culprit
    overshoot: float | None = None  # the culprit's ratio, if that is far beyond the bad end's
    ceiling: float | None = None  # a ratio above which a revision has an earlier slowdown
    compares_with_the_good_end = True

    async def mark(self, revision: Revision) -> Mark:
        mark: Mark = "skipped"
        near, criteria = self._near_the_best(), self._criteria(_RULED_OUT_BY_A_STEP)
        for _ in range(_TRIES):
            trial = await self._compare(self.good, revision, near, criteria)
            points = {point.place: point for point in _points(trial)}
            best, reason = points.get(self.best.place), trial.reason
            if best is None:
                break
            if self.ceiling and best.size.ratio > self.ceiling:
                self.trials.note(revision, "bad", f"{best.figures()}, far beyond the bad end")
                return "good"  # what is sought comes later
            if slower := _most_clearly_slower(list(points.values())):
                mark, reason = "bad", slower.figures()
                break
            if self._is_unlike_the_bad_end(best.size):
                mark, reason = "good", best.figures()
                break
            reason = f"too noisy to tell: {best.figures()}"
        self.trials.note(revision, mark, reason)
        return mark

    async def confirm(self, parent: Revision, culprit: Revision) -> Contrast:
        criteria = replace(self.work.criteria, sensitivity=None)
        trial = await self._compare(parent, culprit, self.suspect, criteria)
        points = {point.place: point for point in _points(trial)}
        shared = [(end, points[end.place]) for end in self.suspect if end.place in points]
        best = points.get(self.best.place)
        if slower := _most_clearly_slower(list(points.values())):
            self.overshoot = best.size.ratio if best and self._is_far_beyond(best.size) else None
            limit = 1 + self._criteria(_RULED_OUT_OF_THE_REST).margin
            self.is_explained = all(end.size.ratio < own.size.ratio * limit for end, own in shared)
            self.trials.note(culprit, "bad", f"against {parent.name}: {slower.figures()}")
            return Contrast(True, slower.describe(), slower.size.ratio)
        self.is_explained = False
        reason = f"not shown to be slower than {parent.name}: "
        reason += best.figures() if best else trial.reason
        self.trials.note(culprit, "skipped", reason)
        return Contrast(None, f"{culprit.name} is {reason}")

    async def same_between(self, good: Revision, bad: Revision) -> Contrast:
        sizes, criteria = self._sizes(self.suspect), self._criteria(_RULED_OUT_BY_A_STEP)
        return await find_slowdown(self.trials, self.work, good, bad, sizes, criteria)

    async def rest_between(self, good: Revision, bad: Revision) -> Contrast:
        if self.is_explained:
            return Contrast(False, "the culprit accounts for all of it")
        sizes, criteria = self._sizes(self.suspect), self._criteria(_RULED_OUT_OF_THE_REST)
        return await find_slowdown(self.trials, self.work, good, bad, sizes, criteria)

    def past_the_culprit(self) -> "SlowdownJudge | None":
        if self.overshoot is None:
            return None
        return dataclasses.replace(self, ceiling=(self.best.size.ratio + self.overshoot) / 2)

    def take_more_care(self) -> None:
        self.is_careful = True

    async def _compare(
        self, old: Revision, new: Revision, at: list[_Point], criteria: Criteria
    ) -> Trial:
        sizes = self._sizes(at)
        return await self.trials.run(self.work.compare, [old, new], sizes=sizes, criteria=criteria)

    def _near_the_best(self) -> list[_Point]:
        sizes = self.best.curve.sizes
        at = sizes.index(self.best.size)
        near = sizes[max(at - 1, 0) : at + 2]
        return [
            point for point in self.suspect if point.key == self.best.key and point.size in near
        ]

    def _sizes(self, points: list[_Point]) -> Sizes:
        """With more care the smaller sizes run too, since a slowdown may need earlier calls."""
        every = [point.size.bytes for point in points]
        curves = tuple(dict.fromkeys(point.key for point in points))
        return Sizes(curves, 0 if self.is_careful else min(every), max(every))

    def _criteria(self, ruled_out: float) -> Criteria:
        usual, slowdown = self.work.criteria, self.best.size.ratio - 1
        margin = max(usual.margin, min(slowdown * _MARGIN, _MAX_MARGIN))
        wide = slowdown * ruled_out
        return replace(usual, margin=margin, sensitivity=wide if wide > 1.5 * margin else None)

    def _is_far_beyond(self, size: SizeRatio) -> bool:
        bad = self.best.size.ratio
        return size.ratio - 1 > _FAR_BEYOND * (bad - 1) and (size.low or size.ratio) > bad

    def _is_unlike_the_bad_end(self, size: SizeRatio) -> bool:
        """That no slowdown was shown is not enough: that of the bad end must be ruled out."""
        bad = self.best.size.ratio
        is_nearer_the_good_end = size.ratio < (1 + bad) / 2
        return size.shift != "unjudged" and is_nearer_the_good_end and (size.high or 0) < bad


def _points(trial: Trial) -> list[_Point]:
    curves = trial.comparison.curves if trial.comparison else ()
    return [_Point(curve, size) for curve in curves for size in curve.sizes]


def _most_clearly_slower(points: list[_Point]) -> _Point | None:
    slower = (point for point in points if point.is_slower)
    return max(slower, key=lambda point: point.size.low or point.size.ratio, default=None)
