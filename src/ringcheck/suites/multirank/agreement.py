"""Compares the tests that the ranks of a suite have listed."""

from collections.abc import Sequence
from itertools import zip_longest

from ringcheck.model.run.findings import Finding
from ringcheck.model.units import name_ranks
from ringcheck.suites.multirank.merge import merge
from ringcheck.suites.suite import Outcome, Test

Lists = Sequence[Sequence[Test]]  # by rank


def merge_lists(lists: Lists) -> list[Test]:
    """A test that only some ranks have has failed already."""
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
