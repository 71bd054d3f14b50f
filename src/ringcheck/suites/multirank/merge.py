"""Makes one outcome of those that the ranks have for a test."""

from collections.abc import Mapping

from msgspec.structs import replace

from ringcheck.model.run.cases import FAILING, Status
from ringcheck.model.units import name_ranks
from ringcheck.suites.suite import Outcome

# A death explains the errors of the other ranks, so it comes first.
_WORST_FIRST: tuple[Status, ...] = (
    *("crashed", "failed", "timed_out", "not_run", "skipped"),
    *("known_failure", "unexpected_pass", "passed"),
)
_MAX_SHOWN = 4


def merge(outcomes: Mapping[int, Outcome], stopped: Mapping[int, str], ranks: int) -> Outcome:
    """`outcomes` come in the order of their arrival.

    `stopped` has the output of the ranks that were still in the test when their launch ended.
    """
    ordered = sorted(outcomes, key=lambda rank: _WORST_FIRST.index(outcomes[rank].status))
    groups: dict[tuple[Status, str | None], list[int]] = {}
    for rank in ordered:
        groups.setdefault((outcomes[rank].status, outcomes[rank].reason), []).append(rank)
    first = outcomes[ordered[0]]
    seconds = max((o.seconds for o in outcomes.values() if o.seconds is not None), default=None)
    unanimous = len(groups) == 1 and len(outcomes) == ranks
    if ranks == 1 or (unanimous and first.status not in FAILING):
        return replace(first, seconds=seconds)

    leaders, *_ = groups.values()
    others: dict[str, list[int]] = {}
    for rank in ordered[len(leaders) :]:
        others.setdefault(outcomes[rank].status.replace("_", " "), []).append(rank)
    notes = [f"{name_ranks(members)} {status}" for status, members in others.items()]
    notes += [f"{name_ranks(stopped)} had not finished"] if stopped else []
    headline, newline, rest = (first.reason or first.status).partition("\n")
    aside = f" ({'; '.join(notes)})" if notes else ""
    sections = [
        *((members, outcomes[members[0]].output) for members in groups.values()),
        *(([rank], output) for rank, output in stopped.items()),
    ]
    shown = [f"--- rank {who[0]} ---\n{text.strip()}\n" for who, text in sections if text]
    return replace(
        first,
        reason=f"{name_ranks(leaders)}: {headline}{aside}{newline}{rest}",
        seconds=seconds,
        output="".join(shown[:_MAX_SHOWN]) if first.status in FAILING else None,
    )


def leave_ranks_in_step(outcomes: Mapping[int, Outcome]) -> bool:
    """Otherwise messages may be under way that the next test would receive."""
    ends = {(o.status, o.status != "skipped" and o.reason) for o in outcomes.values()}
    return len(ends) == 1
