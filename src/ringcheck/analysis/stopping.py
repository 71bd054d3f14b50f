"""When a live comparison has measured enough, and at which sizes it has not."""

from ringcheck.model.bench.comparison import Comparison, Criteria, SizeRatio

# The numbers of launches after which they are judged. Each look is one more chance of a false
# alarm, so the looks share the risk, together with the one at which the time runs out.
LOOKS_AFTER = (4, 6, 8, 11, 16, 23, 32, 45, 64, 90, 128)
SHARE_PER_LOOK = 1 / (len(LOOKS_AFTER) + 1)

_AIM = 0.01  # how far beyond the margin a slowdown should be detectable


def share_of_last_look(launches: int) -> float:
    """Returns the part of the risk that is left when the time runs out after so many launches."""
    return 1 - SHARE_PER_LOOK * sum(earlier < launches for earlier in LOOKS_AFTER)


def undecided_rows(comparison: Comparison) -> frozenset[tuple[str, int]]:
    """Returns the case and the bytes of each row that more launches should measure."""
    if comparison.verdict == "failed" or any(each.blocking for each in comparison.differences):
        return frozenset()
    return frozenset(
        (curve.series, size.bytes)
        for curve in comparison.curves
        for size in curve.sizes
        if not _is_decided(size, comparison.criteria)
    )


def _is_decided(size: SizeRatio, criteria: Criteria) -> bool:
    if size.high is None or size.detectable is None:
        return False
    if size.high <= 1 and criteria.sensitivity is None and not size.is_blind:
        return True
    aim = criteria.margin + _AIM if criteria.sensitivity is None else criteria.sensitivity
    return size.detectable <= aim and size.high - 1 <= aim
