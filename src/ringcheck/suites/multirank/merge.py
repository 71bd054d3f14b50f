"""Makes one list of the tests that the ranks list, and one outcome of theirs for each test."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest

from msgspec.structs import replace

from ringcheck.model.run.cases import FAILING, Status
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import name_ranks
from ringcheck.suites.suite import Outcome, Test

Lists = Sequence[Sequence[Test]]  # by rank

# A death explains the errors of the other ranks, so it comes first.
_WORST_FIRST: tuple[Status, ...] = (
    *("crashed", "failed", "timed_out", "not_run", "skipped"),
    *("known_failure", "unexpected_pass", "passed"),
)
_MAX_SHOWN = 4


def merge_lists(lists: Lists) -> list[Test]:
    """Returns the tests of all ranks. One that only some ranks have has failed already."""
    holders: dict[str, dict[int, Test]] = {}
    for rank, tests in enumerate(lists):
        for test in tests:
            holders.setdefault(test.id, {})[rank] = test
    unloaded = {id for id, by in holders.items() if any(test.outcome for test in by.values())}
    merged = []
    for id, by in holders.items():
        if outcomes := {rank: test.outcome for rank, test in by.items() if test.outcome}:
            merged.append(Test(id, merge(outcomes, {}, len(lists))))
        elif len(by) == len(lists):
            merged.append(by[0])
        elif not any(id.startswith((f"{file}::", f"{file}/")) for file in unloaded):
            lacking = name_ranks(rank for rank in range(len(lists)) if rank not in by)
            reason = f"the ranks collect different tests: {lacking} did not collect this one"
            merged.append(Test(id, Outcome("failed", reason)))
    return merged


def check_order(suite: str, lists: Lists) -> Finding | None:
    common = set.intersection(*({test.id for test in tests} for tests in lists))
    orders = [[test.id for test in tests if test.id in common] for tests in lists]
    if not (odd := [rank for rank, order in enumerate(orders) if order != orders[0]]):
        return None
    pairs = zip_longest(orders[0], orders[odd[0]], fillvalue="no test")
    ours, theirs = next((ours, theirs) for ours, theirs in pairs if ours != theirs)
    return Finding.of(
        "ranks_collect_differently",
        f"{name_ranks(odd)} collected {suite} in another order: "
        f"rank {odd[0]} has {theirs} where rank 0 has {ours}",
        ranks=tuple(odd),
    )


def merge(outcomes: Mapping[int, Outcome], stopped: Mapping[int, str], ranks: int) -> Outcome:
    """Returns one outcome for those of the ranks, which come in the order of their arrival.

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
    """Says whether all ended alike. If not, the next test might receive this one's messages."""
    ends = {(o.status, o.status != "skipped" and o.reason) for o in outcomes.values()}
    return len(ends) == 1
