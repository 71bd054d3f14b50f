"""Student's intervals for a shift between two samples, each value from a launch of its own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean

MIN_LAUNCHES = 4  # of both sides together: fewer say next to nothing about the noise
_OWN_NOISE = 3  # launches from which a side's noise, or that of pairs, is estimated by itself


@dataclass(frozen=True)
class Estimate:
    shift: float
    error: float | None = None  # standard; None with too few launches
    freedom: float = 0

    def reach(self, risk: float) -> float:
        """How far the truth may lie to one side, but for a chance of `risk`."""
        return math.inf if self.error is None else self.error * _quantile(self.freedom, risk)


def can_pair(before: int, after: int) -> bool:
    return before == after >= _OWN_NOISE


def estimate(baseline: Sequence[float], candidate: Sequence[float], paired: bool) -> Estimate:
    shift = fmean(candidate) - fmean(baseline)
    few, many = sorted((len(baseline), len(candidate)))
    if few + many < MIN_LAUNCHES:
        return Estimate(shift)
    if paired and can_pair(few, many):
        steps = [after - before for before, after in zip(baseline, candidate, strict=True)]
        return Estimate(shift, math.sqrt(_squares(steps) / (many - 1) / many), many - 1)
    if few < _OWN_NOISE:
        # Both sides count as equally noisy. For one launch this is a prediction interval.
        freedom = few + many - 2
        variance = (_squares(baseline) + _squares(candidate)) / freedom
        return Estimate(shift, math.sqrt(variance * (1 / few + 1 / many)), freedom)
    return _welch(shift, baseline, candidate)


def _welch(shift: float, *sides: Sequence[float]) -> Estimate:
    parts = [(_squares(side) / (len(side) - 1) / len(side), len(side) - 1) for side in sides]
    variance = sum(part for part, _ in parts)
    spread = sum(part**2 / freedom for part, freedom in parts)
    # Rounded down, which is cautious and lets quantiles be reused.
    freedom = math.floor(variance**2 / spread + 1e-9) if spread else 1
    return Estimate(shift, math.sqrt(variance), freedom)


def _squares(values: Sequence[float]) -> float:
    mean = fmean(values)
    return sum((value - mean) ** 2 for value in values)


@lru_cache(maxsize=1024)
def _quantile(freedom: float, risk: float) -> float:
    from scipy.special import stdtrit

    return -float(stdtrit(freedom, risk))
