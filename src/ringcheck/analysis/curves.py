"""Ratios with their intervals, and which of them show a change.

Two families of tests share the risk of a false alarm: single sizes, which catch a cliff, and
bands of neighbouring sizes, whose mean is steadier and so shows a smaller slowdown.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean, geometric_mean

from msgspec.structs import asdict

from ringcheck.analysis.intervals import Estimate, estimate
from ringcheck.analysis.samples import Sample, Samples
from ringcheck.model.bench.comparison import (
    Change,
    Criteria,
    Curve,
    CurveKey,
    Figures,
    Shift,
    Side,
    SizeRatio,
)
from ringcheck.model.units import counted

_RISK = 0.025  # of each family, in each direction, over the whole comparison
_BAND = 3  # sizes
_WIDEST = 50.0  # in logarithms: keeps a hopeless interval a finite number

_Pair = tuple[Sample, Sample]


@dataclass(frozen=True)
class Judge:
    baseline: Side
    candidate: Side
    criteria: Criteria
    paired: bool
    comparable: bool  # if not, ratios are given and nothing is concluded
    risk_share: float = 1  # below 1 if the same launches are judged several times

    def curves(self, before: Samples, after: Samples) -> tuple[Curve, ...]:
        shared = {
            key: {size: (before[key][size], after[key][size]) for size in sorted(sizes)}
            for key in after
            if (sizes := after[key].keys() & before.get(key, {}).keys())
        }
        # Bonferroni's correction. There are fewer bands than sizes, so it covers them too.
        risk = _RISK * self.risk_share / max(sum(map(len, shared.values())), 1)
        return tuple(self._curve(key, pairs, risk) for key, pairs in shared.items())

    def _curve(self, key: CurveKey, by_size: dict[int, _Pair], risk: float) -> Curve:
        pairs = list(by_size.values())
        estimates = [self._estimate([pair]) for pair in pairs]
        shifts = [self._shift(one, risk) for one in estimates]
        if self.criteria.tolerance is None:
            shifts = self._with_bands(pairs, estimates, shifts, risk)
        sizes = tuple(
            self._size(key, size, pair, one, shift, risk)
            for (size, pair), one, shift in zip(by_size.items(), estimates, shifts, strict=True)
        )
        return Curve(**asdict(key), sizes=sizes, changes=tuple(_changes(sizes)))

    def _estimate(self, pairs: Sequence[_Pair]) -> Estimate:
        before, after = (_launch_means(side) for side in zip(*pairs, strict=True))
        return estimate(before, after, self.paired) if before and after else Estimate(0)

    def _shift(self, one: Estimate, risk: float) -> Shift:
        tolerance = self.criteria.tolerance
        if not self.comparable or (tolerance is None and one.error is None):
            return "unjudged"
        if tolerance is None:
            limit = math.log1p(self.criteria.margin) + one.reach(risk)
        else:
            limit = math.log1p(tolerance)
        if abs(one.shift) <= limit + 1e-12:
            return "unchanged"
        return "slower" if one.shift > 0 else "faster"

    def _with_bands(
        self, pairs: Sequence[_Pair], estimates: Sequence[Estimate], alone: list[Shift], risk: float
    ) -> list[Shift]:
        """`alone` is what each size shows by itself."""
        shifts, margin = list(alone), math.log1p(self.criteria.margin)
        for start in range(len(pairs) - _BAND + 1):
            band = range(start, start + _BAND)
            leanings = [estimates[index].shift for index in band]
            if min(leanings) <= margin and max(leanings) >= -margin:
                continue
            way: Shift = "slower" if leanings[0] > 0 else "faster"
            # Sizes that are shown already stay out, or a cliff would drag its neighbours in.
            # Beside them only the extent of the change is open, which needs no correction.
            rest = [index for index in band if alone[index] != way]
            mean = self._estimate([pairs[index] for index in rest]) if rest else Estimate(0)
            if self._shift(mean, risk if len(rest) == _BAND else _RISK) == way:
                shifts[start : start + _BAND] = [way] * _BAND
        return shifts

    def _size(
        self, key: CurveKey, size: int, pair: _Pair, one: Estimate, shift: Shift, risk: float
    ) -> SizeRatio:
        low = high = None
        detectable = self.criteria.tolerance
        if one.error is not None:
            reach = min(one.reach(risk), _WIDEST)
            low, high = math.exp(one.shift - reach), math.exp(one.shift + reach)
            if detectable is None:
                detectable = (1 + self.criteria.margin) * math.exp(reach) - 1
        is_blind = (
            self.criteria.tolerance is None and (detectable or 0) > self.criteria.max_detectable
        )
        return SizeRatio(
            bytes=size,
            baseline=_figures(self.baseline, key, size, pair[0]),
            candidate=_figures(self.candidate, key, size, pair[1]),
            ratio=math.exp(one.shift),
            low=low,
            high=high,
            shift="unjudged" if is_blind and shift == "unchanged" else shift,
            detectable=None if shift == "unjudged" else detectable,
        )


def _launch_means(samples: Sequence[Sample]) -> list[float]:
    """For each launch that measured all these sizes, the mean of its logarithms."""
    if len(samples) == 1:
        return list(samples[0].log_times.values())
    return [
        fmean([sample.log_times[launch] for sample in samples])
        for launch in samples[0].log_times
        if all(launch in sample.log_times for sample in samples)
    ]


def _figures(side: Side, key: CurveKey, size: int, sample: Sample) -> Figures:
    chosen = None
    for choice in side.choices:
        if choice.bytes == size and choice.collective in (None, key.collective):
            chosen = "/".join(filter(None, (choice.algorithm, choice.protocol)))
            chosen += f", {counted(choice.channels, 'channel')}" if choice.channels else ""
            break
    return Figures(
        time_us=sample.time_us,
        busbw=sample.busbw,
        launches=len(sample.log_times),
        choice=chosen,
        modes_us=sample.modes_us,
    )


def _changes(sizes: Sequence[SizeRatio]) -> Iterator[Change]:
    for shift, group in groupby(sizes, key=lambda size: size.shift):
        if shift == "slower" or shift == "faster":
            run = list(group)
            yield Change(
                shift=shift,
                first_bytes=run[0].bytes,
                last_bytes=run[-1].bytes,
                ratio=geometric_mean(size.ratio for size in run),
            )
