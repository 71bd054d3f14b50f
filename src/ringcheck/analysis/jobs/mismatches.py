"""Finds ranks that called another collective than the rest of their group, or another size."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from ringcheck.analysis.jobs.groups import Group, Progress, some_ranks
from ringcheck.model.explain.progress import Call, Step
from ringcheck.model.run.findings import Finding

_SAME_CALLS = (
    "make all ranks of a group call the same collectives in the same order and with the same "
    "sizes; look for a branch that depends on the rank or its data, and for uneven batches"
)
_WHICH_SIDE = "; the evidence does not show which side is wrong"
_MAX_SIDES = 3  # that a message lists


def mismatches(progress: Progress, *, failed: bool) -> Iterator[tuple[Finding, Group]]:
    """One for each group, at the first collective on which its ranks disagree."""
    for group in progress.groups:
        is_unclear = any(not each.shows_waits for each in group.standings.values())
        if not (group.stuck or failed or is_unclear):
            continue
        if (number := first_disagreement(group)) is not None:
            yield _mismatch(progress, group, number, _calls(group)), group


def first_disagreement(group: Group) -> int | None:
    """The first collective for which the ranks of the group made different calls."""
    return min((number for number, sides in _calls(group).items() if len(sides) > 1), default=None)


def out_of_step(progress: Progress) -> Iterator[Finding]:
    """A few ranks are at another collective than the one in which all the others wait."""
    for group in progress.groups:
        if not group.stuck:
            continue
        number, count = Counter(group.stuck.values()).most_common(1)[0]
        usual = next(rank for rank, own in group.stuck.items() if own == number)
        odd = [rank for rank in group.standings if _is_elsewhere(group, rank, usual, number)]
        if odd and count > len(group.standings) - count and count > 1:
            own = group.standings[odd[0]]
            at = f"is in {_call(group, odd[0], own.stuck)}" if own.stuck else "has gone on"
            yield Finding.of(
                "collective_mismatch",
                f"{some_ranks(odd)} {at}, while the others wait in {_call(group, usual, number)}",
                advice=_SAME_CALLS,
                ranks=sorted(odd),
                evidence=own.evidence,
            )


def _is_elsewhere(group: Group, rank: int, usual: int, number: int) -> bool:
    """The same call a little earlier or later is not: a broken link also leaves ranks so."""
    own = group.standings[rank]
    if number in own.steps or own.stuck == number:
        return False
    if own.stuck is None:
        return (own.entered or 0) >= number
    mine, theirs = group.step(rank, own.stuck), group.step(usual, number)
    return bool(
        mine and theirs and mine.call.name and theirs.call.name and mine.call != theirs.call
    )


def _call(group: Group, rank: int, number: int) -> str:
    step = group.step(rank, number)
    return group.describe(number) + (f" ({step.call})" if step else "")


def _calls(group: Group) -> dict[int, dict[Call, list[int]]]:
    """For each collective, who made which call."""
    # Some versions number sends and receives too, which puts the ranks' numbers out of line.
    is_aligned = all(
        max(each.steps) - min(each.steps) < len(each.steps)
        for each in group.standings.values()
        if each.steps
    )
    calls: dict[int, dict[Call, list[int]]] = defaultdict(lambda: defaultdict(list))
    for rank, standing in group.standings.items():
        for number, step in standing.steps.items():
            if step.call.name and (is_aligned or number == standing.stuck):
                calls[number][step.call].append(rank)
    return calls


def _mismatch(
    progress: Progress, group: Group, number: int, calls: dict[int, dict[Call, list[int]]]
) -> Finding:
    sides = calls[number]
    siblings = _in_siblings(progress, group, number)
    earlier = {call for each in calls if each < number for call in calls[each]}

    def support(call: Call) -> tuple[int, int, bool]:
        """Where a group is split evenly, like groups decide, or else what it called before."""
        return len(sides[call]), siblings[call], call in earlier

    usual, *others = sorted(sides, key=support, reverse=True)
    is_decided = support(usual) > support(others[0])
    odd = sorted(rank for call in others for rank in sides[call])

    def side(call: Call) -> str:
        return (
            f"{some_ranks(sides[call])} called {call}{at_code(group.step(sides[call][0], number))}"
        )

    listed = "; ".join(map(side, others[:_MAX_SIDES]))
    return Finding.of(
        "collective_mismatch",
        f"in {group.describe(number)}, {listed}, while {side(usual)}",
        advice=_SAME_CALLS + ("" if is_decided else _WHICH_SIDE),
        ranks=odd if is_decided else (),
        evidence=group.standings[odd[0]].evidence,
    )


def _in_siblings(progress: Progress, group: Group, number: int) -> Counter[Call]:
    """What other groups with the same purpose called at that point."""
    roles = {each.role for each in group.standings.values()} - {None}
    return Counter(
        standing.steps[number].call
        for other in progress.groups
        if other is not group
        for standing in other.standings.values()
        if standing.role in roles and number in standing.steps
    )


def at_code(step: Step | None) -> str:
    return f" at {step.code}" if step and step.code else ""
