"""Judges revisions by their times beside the good end's, where a slowdown shows best."""

from dataclasses import dataclass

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

# Shares of the slowdown between the ends. A wide margin is decided sooner, and what hides in a
# step's margin is looked for afterwards.
_MARGIN_OF_A_STEP, _MARGIN_OF_THE_REST = 1 / 4, 1 / 8
_MAX_MARGIN = 0.1
_SENSITIVITY = 2.5  # times the margin
_TRIES = 2  # of a comparison that is too noisy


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
    if slower := [pair for pair in _sizes_of(trial) if pair[1].shift == "slower"]:
        curve, best = max(slower, key=lambda pair: pair[1].low or pair[1].ratio)
        trials.note(bad, "bad", f"against {good.name}: {_describe(curve, best)}")
        # The comparison ended at the first slowdown that it showed, and others may be as large.
        suspect = [pair for pair in _sizes_of(trial) if pair[1].ratio > 1 + criteria.margin]
        curves = tuple(dict.fromkeys(_key(curve) for curve, _ in suspect or slower))
        every = [size.bytes for _, size in suspect or slower]
        everywhere = Sizes(curves, min(every), max(every))
        judge = SlowdownJudge(trials, work, good, curve, best, everywhere)
        return Contrast(True, _describe(curve, best), best.ratio, judge)
    if trial.comparison and trial.comparison.verdict == "passed":
        trials.note(bad, "good", f"not slower than {good.name}")
        return Contrast(False, f"{bad.name} is not slower than {good.name}: {trial.reason}")
    trials.note(bad, "skipped", f"not compared with {good.name}: {trial.reason}")
    return Contrast(None, f"{bad.name}: {trial.reason}")


@dataclass
class SlowdownJudge:
    trials: Trials
    work: BenchWork
    good: Revision
    curve: Curve  # of the bad end, and on it the size that shows the slowdown best
    best: SizeRatio
    everywhere: Sizes  # where the bad end is slower
    is_careful: bool = False

    async def mark(self, revision: Revision) -> Mark:
        mark: Mark = "skipped"
        for _ in range(_TRIES):
            trial = await self._compare(self.good, revision, self._criteria(_MARGIN_OF_A_STEP))
            size, reason = self._telling_size(trial), trial.reason
            if size is None:
                break
            if size.shift == "slower" or self._is_unlike_the_bad_end(size):
                mark, reason = "bad" if size.shift == "slower" else "good", _figures(size)
                break
            reason = f"too noisy to tell: {_figures(size)}"
        self.trials.note(revision, mark, reason)
        return mark

    async def confirm(self, parent: Revision, culprit: Revision) -> Contrast:
        trial = await self._compare(parent, culprit, replace(self.work.criteria, sensitivity=None))
        size = self._telling_size(trial)
        if size and size.shift == "slower":
            self.trials.note(culprit, "bad", f"against {parent.name}: {_figures(size)}")
            return Contrast(True, _describe(self.curve, size), size.ratio)
        reason = f"not shown to be slower than {parent.name}: "
        reason += _figures(size) if size else trial.reason
        self.trials.note(culprit, "skipped", reason)
        return Contrast(None, f"{culprit.name} is {reason}")

    async def same_between(self, good: Revision, bad: Revision) -> Contrast:
        criteria = self._criteria(_MARGIN_OF_A_STEP)
        return await find_slowdown(self.trials, self.work, good, bad, self._sizes(), criteria)

    async def rest_between(self, good: Revision, bad: Revision) -> Contrast:
        criteria = self._criteria(_MARGIN_OF_THE_REST)
        return await find_slowdown(self.trials, self.work, good, bad, self.everywhere, criteria)

    def take_more_care(self) -> None:
        self.is_careful = True

    async def _compare(self, old: Revision, new: Revision, criteria: Criteria) -> Trial:
        compare = self.work.compare
        return await self.trials.run(compare, [old, new], sizes=self._sizes(), criteria=criteria)

    def _sizes(self) -> Sizes:
        """Returns the best size and its slower neighbours; or, with more care, all before them."""
        sizes, at = self.curve.sizes, self.curve.sizes.index(self.best)
        near = [size.bytes for size in sizes[max(at - 1, 0) : at + 2] if size.shift == "slower"]
        # A slowdown may need the calls that came before.
        return Sizes((_key(self.curve),), sizes[0].bytes if self.is_careful else near[0], near[-1])

    def _criteria(self, share: float) -> Criteria:
        usual, wide = self.work.criteria, (self.best.ratio - 1) * share
        if wide <= usual.margin:
            return replace(usual, sensitivity=None)
        margin = max(usual.margin, min(wide, _MAX_MARGIN))
        return replace(usual, margin=margin, sensitivity=wide * _SENSITIVITY)

    def _telling_size(self, trial: Trial) -> SizeRatio | None:
        """Returns the best size, unless only a neighbour of it was shown to be slower."""
        at = self.curve.sizes.index(self.best)
        near = {size.bytes for size in self.curve.sizes[max(at - 1, 0) : at + 2]}
        sizes = (
            size
            for curve, size in _sizes_of(trial)
            if _key(curve) == _key(self.curve) and size.bytes in near
        )
        return max(
            (size for size in sizes if size.shift == "slower" or size.bytes == self.best.bytes),
            key=lambda size: (size.shift == "slower", size.bytes == self.best.bytes),
            default=None,
        )

    def _is_unlike_the_bad_end(self, size: SizeRatio) -> bool:
        """That no slowdown was shown is not enough: that of the bad end must be ruled out."""
        is_nearer_the_good_end = size.ratio < (1 + self.best.ratio) / 2
        is_ruled_out = (size.high or size.ratio) < self.best.ratio
        return size.shift != "unjudged" and is_nearer_the_good_end and is_ruled_out


def _sizes_of(trial: Trial) -> list[tuple[Curve, SizeRatio]]:
    curves = trial.comparison.curves if trial.comparison else ()
    return [(curve, size) for curve in curves for size in curve.sizes]


def _key(curve: Curve) -> CurveKey:
    return CurveKey(curve.collective, curve.dtype, curve.op, curve.ranks, curve.placement)


def _describe(curve: Curve, size: SizeRatio) -> str:
    change = Change(shift="slower", first_bytes=size.bytes, last_bytes=size.bytes, ratio=size.ratio)
    return describe_change(curve, change)


def _figures(size: SizeRatio) -> str:
    figures = f"{format_change(size.ratio)} at {format_size(size.bytes)}"
    if size.low is None or size.high is None:
        return figures
    if size.shift == "slower" and size.low <= 1:
        return f"{figures}, shown together with its neighbours"
    return f"{figures} ({format_change(size.low)} to {format_change(size.high)})"
