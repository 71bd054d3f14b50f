"""Follows who waits for whom, across groups, to the ranks that wait for nobody."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

from ringcheck.analysis.jobs.groups import Group, Progress, some_ranks
from ringcheck.analysis.jobs.mismatches import at_code
from ringcheck.model.explain.progress import Call, Step
from ringcheck.model.run.findings import Evidence, Finding
from ringcheck.model.units import counted

_ITS_STACK = (
    "see what it did after its last call: read its own output, or take its stack with `py-spy "
    "dump`; if that work is merely slow, raise the timeout"
)
_ALONE = (
    "see whether only that rank makes this call, as under `if rank == 0`; if all should, take the "
    "stacks of the others with `py-spy dump`"
)
_ONE_ORDER = "make all ranks use their groups in the same order, and skip no call"


@dataclass(frozen=True, eq=False)
class Wait:
    """Ranks that are in one call, and what the other members of their group are doing."""

    group: Group
    number: int | None  # None for a send or a receive
    waiters: tuple[int, ...]
    step: Step | None
    behind: frozenset[int]  # known not to have made the call
    unknown: frozenset[int] | None  # nothing shows where they are; None if any rank may belong

    @property
    def evidence(self) -> Evidence:
        return self.group.standings[self.waiters[0]].evidence

    def __str__(self) -> str:
        if self.number is None:
            return f"{self.step.call if self.step else Call('')}{at_code(self.step)}"
        call = f" ({self.step.call}{at_code(self.step)})" if self.step else ""
        return self.group.describe(self.number) + call

    def of(self, waiters: tuple[int, ...]) -> "Wait":
        return replace(self, waiters=waiters)

    def who_waits(self) -> str:
        return f"{some_ranks(self.waiters)} {'waits' if len(self.waiters) == 1 else 'wait'}"


def find_waits(progress: Progress) -> list[Wait]:
    return [
        wait
        for group in progress.groups
        for wait in (*_collective_waits(group, progress), *_transfer_waits(group, progress))
    ]


def _collective_waits(group: Group, progress: Progress) -> Iterator[Wait]:
    stuck = group.stuck
    members = set(group.members or group.standings)
    absent = members - set(group.standings)
    for number in sorted(set(stuck.values())):
        waiters = tuple(sorted(rank for rank, own in stuck.items() if own == number))
        behind = {
            rank
            for rank, each in group.standings.items()
            if each.entered is not None and each.entered < number and each.stuck != number
        }
        step = next(filter(None, (group.step(rank, number) for rank in waiters)), None)
        if step and not step.call.name:  # the watchdog does not say with whom
            yield Wait(group, None, waiters, step, frozenset(), None)
            continue
        yield Wait(
            group,
            number,
            waiters,
            step,
            frozenset(behind | (absent & progress.recorded)),
            frozenset(absent - progress.recorded) if group.members else None,
        )


def _transfer_waits(group: Group, progress: Progress) -> Iterator[Wait]:
    members = dict(enumerate(group.members or ()))
    waiters: defaultdict[tuple[int | None, Call], dict[int, Step]] = defaultdict(dict)
    for rank, standing in group.standings.items():
        for transfer in standing.transfers:
            peer = members.get(transfer.peer)
            theirs = group.standings[peer].transfers if peer in group.standings else ()
            is_met = any(t.sends != transfer.sends and members.get(t.peer) == rank for t in theirs)
            waiters[None if is_met else peer, transfer.step.call].setdefault(rank, transfer.step)
    for (peer, call), steps in waiters.items():
        awaited = frozenset(() if peer is None else (peer,))
        # A rank that reports a named wait has itself seen that its peer is missing.
        known = awaited if call.name else awaited & progress.recorded
        unknown = awaited - known if members else None
        yield Wait(group, None, tuple(sorted(steps)), next(iter(steps.values())), known, unknown)


def absences(progress: Progress, waits: list[Wait], waiting: set[int]) -> Iterator[Finding]:
    """The ranks that are known to be behind, and that do not wait for others themselves."""
    named: set[int] = set()
    for wait in waits:
        idle = sorted(wait.behind - waiting - named)
        if not idle:
            continue
        named.update(idle)
        if _may_be_extra(wait, idle):
            message = f"only {wait.who_waits()} in {wait}, which {some_ranks(idle)} never entered"
            yield Finding.of("collective_mismatch", message, advice=_ALONE, evidence=wait.evidence)
            continue
        own = wait.group.standings.get(idle[0])
        steps = [s for _, each in progress.standings_of(idle[0]) for s in each.steps.values()]
        last = max(steps, key=lambda step: step.turn or 0, default=None)
        place = f"; its last call was{at_code(last)}" if at_code(last) and len(idle) == 1 else ""
        yield Finding.of(
            "rank_absent",
            f"{some_ranks(idle)} never entered {wait}, in which {wait.who_waits()}"
            + place
            + held_up(waiting - set(wait.waiters)),
            advice=_ITS_STACK,
            ranks=idle,
            evidence=own.evidence if own else wait.evidence,
        )


def _may_be_extra(wait: Wait, idle: list[int]) -> bool:
    """One rank is alone in a call that the others are not known to have ever made."""
    theirs = (wait.group.standings[rank] for rank in idle if rank in wait.group.standings)
    made = {step.call for standing in theirs for step in standing.steps.values()}
    return len(wait.waiters) == 1 < len(idle) and bool(wait.step and wait.step.call not in made)


def held_up(ranks: set[int]) -> str:
    verb = "waits" if len(ranks) == 1 else "wait"
    return f"; {counted(len(ranks), 'more rank')} {verb} elsewhere" if ranks else ""


def deadlock(progress: Progress, waits: list[Wait]) -> Finding | None:
    """A circle of waits. At fault are the ranks that use their groups in an unusual order."""
    first = first_waits(waits)
    blockers = {wait: _blockers(wait, first) for wait in dict.fromkeys(first.values())}
    try:
        graph = {wait: {first[rank] for rank in ranks} for wait, ranks in blockers.items()}
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        circle: list[Wait] = error.args[1][1:]
    else:
        return None
    orders = _orders(progress)
    votes = {
        (wait, other): _vote(orders, wait, other)
        for wait in circle
        for other in graph[wait].intersection(circle)
    }
    odd = {r for w in circle for r in blockers[w] if votes.get((w, first[r]), 0) > 0}
    places = "; ".join(f"{wait.who_waits()} in {wait}" for wait in circle[:4])
    how = f"{some_ranks(odd)} skipped a call or changed the order, so that " if odd else ""
    return Finding.of(
        "deadlock",
        f"{how}ranks wait for each other: {places}",
        advice=_ONE_ORDER,
        ranks=sorted(odd),
        evidence=first[min(odd)].evidence if odd else circle[0].evidence,
    )


def first_waits(waits: list[Wait]) -> dict[int, Wait]:
    """A rank can queue calls in several groups, and the later ones then wait for the first."""

    def turn(pair: tuple[int, Wait]) -> tuple[float, int]:
        rank, wait = pair
        step = wait.step if wait.number is None else wait.group.step(rank, wait.number)
        # The watchdog counts no turns, but it reports the first call first.
        line = wait.group.standings[rank].evidence.line or 0
        return (step.turn or 0) if step else math.inf, line

    pairs = [(rank, wait) for wait in waits for rank in wait.waiters]
    return dict(sorted(pairs, key=turn, reverse=True))


def _blockers(wait: Wait, first: dict[int, Wait]) -> set[int]:
    ranks = {*wait.behind, *(wait.unknown or ()), *wait.waiters}
    return {rank for rank in ranks if first.get(rank, wait) is not wait}


_Order = dict[tuple[str | None, int | None], int]  # a rank's turns, by role and number


def _orders(progress: Progress) -> list[_Order]:
    orders: dict[int, _Order] = {}
    for group in progress.groups:
        for rank, standing in group.standings.items():
            orders.setdefault(rank, {}).update(
                ((standing.role, number), step.turn)
                for number, step in standing.steps.items()
                if step.turn is not None
            )
    return list(orders.values())


def _vote(orders: list[_Order], one: Wait, other: Wait) -> int:
    """How many more ranks make a call like `one` before one like `other` than the other way."""
    keys = [(wait.group.standings[wait.waiters[0]].role, wait.number) for wait in (one, other)]
    firsts = Counter(
        min(made, key=order.__getitem__)
        for order in orders
        if (made := [key for key in keys if key in order])
    )
    return firsts[keys[0]] - firsts[keys[1]]
