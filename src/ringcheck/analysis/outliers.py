"""Says whether one new time stands out from the times before it."""

import math
from collections.abc import Sequence
from statistics import median

from ringcheck.analysis.intervals import Estimate
from ringcheck.analysis.steps import MAD_TO_SIGMA, MIN_NOISE, SMALLEST_STEP

MIN_EARLIER = 4
_RISK = 0.01  # the t distribution fits only roughly: up to 0.03 is what simulation gives


def stands_out(value: float, earlier: Sequence[float], looks: int = 1) -> bool:
    """Returns whether `value` is further from the median of `earlier` than their noise explains.

    `looks` is the number of values that are judged together, which share the risk of an alarm.
    """
    if len(earlier) < MIN_EARLIER:
        return False
    logs = [math.log(each) for each in earlier]
    usual = median(logs)
    shift = abs(math.log(value) - usual)
    if shift < math.log1p(SMALLEST_STEP):
        return False
    # Unlike a standard deviation, this is not widened by yesterday's slow run. The price is that
    # it knows the noise only as well as half as many values would.
    noise = max(MAD_TO_SIGMA * median(abs(each - usual) for each in logs), MIN_NOISE)
    return shift > Estimate(shift, noise, len(logs) // 2).reach(_RISK / looks)
