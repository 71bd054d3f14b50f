"""Turns choices at some sizes into rules for every size.

The example plugin cannot leave a call to the library: what no rule matches runs on one channel.
So wherever nothing beat the default, a rule repeats what the library chose by itself.
"""

import math
from bisect import bisect
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from ringcheck.model.run.tuning import TUNABLE, Rule, Setting

MAX_BYTES = (1 << 63) - 1

_MAX_LL_BYTES = 32 << 10
_SIZED_BY_CHANNELS = ("Ring", "Tree", "PAT")  # the others keep a count of their own


def rules_for(
    collective: str,
    usual: Mapping[int, Setting],
    measured: Sequence[int],
    winners: Mapping[int, Setting],
    channels: int,
) -> list[Rule]:
    """Returns rules that cover every size. `channels` is how many the communicator has."""

    def inside_a_band(size: int) -> bool:
        at = bisect(measured, size)
        return 0 < at < len(measured) and {measured[at - 1], measured[at]} <= winners.keys()

    points = {size: s for size, s in usual.items() if not inside_a_band(size)} | dict(winners)
    if not points:
        return []
    # What is best for a small message can ruin a large one, so no choice reaches far upwards.
    top = usual[max(usual)] if usual else None
    if top is None or top.protocol != "Simple":
        top = Setting("Ring", "Simple", channels)
    elif top.algorithm in _SIZED_BY_CHANNELS:
        top = Setting(top.algorithm, top.protocol, channels)
    points[2 * max(points)] = top

    sizes = sorted(points)
    ends = [*(math.isqrt(small * large) for small, large in pairwise(sizes)), MAX_BYTES]
    rules: list[Rule] = []
    for size, end in zip(sizes, ends, strict=True):
        start = rules[-1].max_bytes + 1 if rules else 0
        if rules and rules[-1].setting == points[size]:
            start = rules.pop().min_bytes
        rules.append(Rule(collective, start, end, points[size]))
    return rules


def fallback_rules(channels: int) -> Iterator[Rule]:
    """Yields rules for other communicators, and for data types that rule out an algorithm."""
    for collective in TUNABLE:
        yield Rule(collective, 0, _MAX_LL_BYTES, Setting("Ring", "LL", channels))
        yield Rule(collective, 0, MAX_BYTES, Setting("Ring", "Simple", channels))


def rule_at(rules: Sequence[Rule], collective: str, size: int) -> Rule:
    return next(
        r for r in rules if r.collective == collective and r.min_bytes <= size <= r.max_bytes
    )
