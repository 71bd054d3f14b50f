"""Sets the ranks of a hung job against the collectives around those in which they wait."""

from collections import Counter
from collections.abc import Collection

from ringcheck.analysis.jobs.groups import Group, Progress
from ringcheck.analysis.jobs.mismatches import first_disagreement
from ringcheck.analysis.jobs.waits import find_waits, first_waits
from ringcheck.model.explain.progress import Standing
from ringcheck.model.run.hangs import CallState, Hang, HangCell, HangColumn, HangGroup, rows_of

_MAX_GROUPS, _MAX_COLUMNS = 4, 6
_BEFORE, _AFTER = 3, 2  # collectives around the one at which a group stopped
_MAX_NAMING_GROUPS = 16  # ranks; in a larger group, a row for each other group would hide the rest


def standstill(progress: Progress, size: int, suspects: Collection[int]) -> Hang | None:
    """Returns None if no group has stopped."""
    held_in = {rank: wait.group for rank, wait in first_waits(find_waits(progress)).items()}
    holding, blamed = set(held_in.values()), set(suspects)
    stopped = [g for g in progress.groups if g in holding or first_disagreement(g) is not None]
    if not stopped:
        return None
    # The groups without a suspect only show how the hang has spread.
    shown = [group for group in stopped if _may_hold(group, blamed)] or stopped
    shown = sorted(shown, key=lambda group: len(_members(group)))[:_MAX_GROUPS]
    known = progress.recorded.union(*(group.standings for group in progress.groups))
    # A rank's log may end in a call that all have entered, and not say whether that finished.
    unsure = {r for g in progress.groups for r, each in g.standings.items() if not each.shows_waits}
    return Hang(
        ranks=max(size, max(known) + 1),
        held=tuple(sorted(held_in)),
        free=tuple(sorted(progress.recorded - unsure - held_in.keys())),
        groups=tuple(_table(group, progress, held_in) for group in shown),
        more_groups=len(holding.difference(shown)),
    )


def _may_hold(group: Group, suspects: set[int]) -> bool:
    """The watchdog lists no members, but leaves a gap where one has not reported."""
    return not suspects.isdisjoint(group.members or {*group.standings, *group.in_gaps()})


def _members(group: Group) -> Collection[int]:
    return group.members or group.standings.keys()


def _stops(group: Group) -> list[int]:
    """The collectives at which the group stopped, the most telling first."""
    disputed = first_disagreement(group)
    stuck = (number for number, _ in Counter(group.stuck.values()).most_common())
    return list(dict.fromkeys([*([] if disputed is None else [disputed]), *stuck]))


def _numbers(group: Group, stops: list[int]) -> list[int]:
    """The stops, the last call of the rank that is furthest behind, and recorded neighbours."""
    if not stops:
        return []
    standings = group.standings.values()
    recorded = {number for each in standings for number in each.steps}
    lasts = sorted({each.entered for each in standings if each.entered and each.stuck is None})
    near = sorted(range(stops[0] - _BEFORE, stops[0] + _AFTER + 1), key=lambda n: abs(n - stops[0]))
    wanted = dict.fromkeys([*stops[:3], *lasts[:1], *(n for n in near if n in recorded)])
    return sorted(list(wanted)[:_MAX_COLUMNS])


def _table(group: Group, progress: Progress, held_in: dict[int, Group]) -> HangGroup:
    stops = _stops(group)
    numbers = _numbers(group, stops)
    usual = {number: _usual_call(group, number) for number in numbers}

    def cell(rank: int, number: int) -> HangCell:
        if (standing := group.standings.get(rank)) is None:
            is_absent = rank in progress.recorded and number in stops
            return HangCell("missing" if is_absent else "unknown")
        step = standing.steps.get(number)
        own = str(step.call) if step else usual[number]
        state = _state(standing, number, waits_here=held_in.get(rank) is group)
        return HangCell(state, None if own == usual[number] else own)

    stands = {
        rank: (tuple(cell(rank, number) for number in numbers), _note(group, rank, held_in))
        for rank in {*(group.members or group.in_gaps()), *group.standings}
    }
    columns = tuple(HangColumn(usual[number], number or None) for number in numbers)
    return HangGroup(None if group.is_world else _name(group), columns, rows_of(stands))


def _usual_call(group: Group, number: int) -> str:
    steps = (standing.steps.get(number) for standing in group.standings.values())
    calls = Counter(step.call for step in steps if step)
    return str(calls.most_common(1)[0][0]) if calls else ""


def _state(standing: Standing, number: int, *, waits_here: bool) -> CallState:
    stuck, entered = standing.stuck, standing.entered
    if number == stuck:
        return "waiting" if waits_here else "queued" if standing.shows_waits else "entered"
    if stuck is not None and number < stuck:
        return "finished" if standing.shows_waits else "entered"
    if entered is None:
        return "entered" if number in standing.steps else "unknown"
    if number > entered:
        return "missing"
    if not standing.shows_waits:
        return "entered"
    return "finished" if stuck is None else "queued"


def _note(group: Group, rank: int, held_in: dict[int, Group]) -> str | None:
    standing, is_small = group.standings.get(rank), len(_members(group)) <= _MAX_NAMING_GROUPS
    if standing and standing.transfers and held_in.get(rank) is group:
        transfer, members = standing.transfers[0], group.members or ()
        if transfer.step.call.name:
            return f"waits in {transfer.step.call}"
        if is_small and transfer.peer < len(members):
            way = "send to" if transfer.sends else "receive from"
            return f"waits to {way} rank {members[transfer.peer]}"
        return f"waits to {'send' if transfer.sends else 'receive'}"
    other = held_in.get(rank)
    if other is None or other is group:
        return None
    if other.is_world:
        return "waits in the group of all ranks"
    return f"waits in group {_name(other)}" if is_small else "waits in another group"


def _name(group: Group) -> str:
    return group.name.partition(" ")[0]
