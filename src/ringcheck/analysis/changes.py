"""Tells what has changed between two results of each test."""

from ringcheck.model.run.cases import FAILING, FAILING_THE_RUN, PASSING, Case
from ringcheck.model.run.changes import ChangeKind

# A test is much slower by both. One timing a side cannot show less.
SLOWER_FACTOR = 2
SLOWER_SECONDS = 0.5

_FAILED = FAILING | {"known_failure"}


def kind_of_change(before: Case | None, now: Case | None) -> ChangeKind | None:
    """None stands for a test that a side lacks, and is returned where there is nothing to tell."""
    was = before.status if before else None
    if now and now.status in FAILING_THE_RUN:
        return "old_failure" if was in _FAILED or was == now.status else "new_failure"
    if now and now.status in PASSING:
        if was in _FAILED:
            return "fixed"
        return "slower" if before and _is_much_slower(before, now) else None
    if now and now.status == "known_failure" and was not in PASSING:
        return "old_failure" if was in FAILING else None
    return "vanished" if was in PASSING or was in FAILING else None


def _is_much_slower(before: Case, now: Case) -> bool:
    if before.status not in PASSING or before.seconds is None or now.seconds is None:
        return False
    return now.seconds >= max(SLOWER_FACTOR * before.seconds, before.seconds + SLOWER_SECONDS)
