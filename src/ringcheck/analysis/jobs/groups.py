"""Puts the standings of single ranks together into the groups of a job."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from ringcheck.analysis.jobs.clues import Clues
from ringcheck.analysis.jobs.roster import MAX_RANKS, Roster
from ringcheck.model.explain.lines import Line
from ringcheck.model.explain.processes import Seat
from ringcheck.model.explain.progress import WORLD, CallLog, Standing, Step
from ringcheck.model.units import counted, name_ranks

_MAX_NAMED = 40  # characters of a list of ranks in a message

_Communicator = tuple[str | None, int]  # its id and its size


class _Logged(NamedTuple):
    path: str
    log: CallLog
    role: str | None


@dataclass(eq=False)
class Group:
    name: str
    members: Sequence[int] | None = None  # in the group's own order; None where nothing says
    standings: dict[int, Standing] = field(default_factory=dict)
    is_world: bool = False

    @property
    def stuck(self) -> dict[int, int]:
        """The collective in which each waiting rank is."""
        return {r: each.stuck for r, each in self.standings.items() if each.stuck is not None}

    def step(self, rank: int, number: int | None) -> Step | None:
        standing = self.standings.get(rank)
        return standing.steps.get(number) if standing and number is not None else None

    def room_for(self, ranks: set[int]) -> set[int]:
        """The ranks for which its known members leave a place."""
        gaps = [range(low + 1, high) for low, high, places in self._gaps(MAX_RANKS) if places]
        return {rank for gap in gaps for rank in ranks if rank in gap}

    def in_gaps(self) -> set[int]:
        """The ranks that must be members, since no others can fill the places left."""
        gaps = ((range(low + 1, high), places) for low, high, places in self._gaps(-1))
        return {rank for gap, places in gaps if len(gap) == places for rank in gap}

    def _gaps(self, end: int) -> Iterator[tuple[int, int, int]]:
        """Two known members, or the last and `end`, and the places between. PyTorch sorts them."""
        known = sorted((r, e.place) for r, e in self.standings.items() if e.place is not None)
        for (low, at), (high, to) in pairwise([(-1, -1), *known, (end, MAX_RANKS)]):
            yield low, high, to - at - 1

    def describe(self, number: int) -> str:
        """Names one of its collectives."""
        which = f"collective {number}" if number else "a collective"
        if self.is_world:
            return which
        ranks = name_ranks(self.members) if self.members else ""
        name = self.name.partition(" ")[0]
        return f"{which} of group {name}" + (f" ({ranks})" if 0 < len(ranks) < _MAX_NAMED else "")


@dataclass
class Progress:
    """The groups of a job, as one kind of source shows them."""

    groups: list[Group]
    recorded: set[int]  # the ranks of which it shows every group

    def standings_of(self, rank: int) -> list[tuple[Group, Standing]]:
        return [(group, group.standings[rank]) for group in self.groups if rank in group.standings]

    @property
    def waiting(self) -> set[int]:
        return {
            rank
            for group in self.groups
            for rank, standing in group.standings.items()
            if standing.stuck is not None or standing.transfers
        }


def some_ranks(ranks: Collection[int]) -> str:
    """`ranks 0-3`, or for a long list `128 ranks (5, 13, 21, ...)`."""
    named = name_ranks(ranks)
    if len(named) < _MAX_NAMED:
        return named
    return f"{counted(len(ranks), 'rank')} ({', '.join(map(str, sorted(ranks)[:3]))}, ...)"


def pytorch_progress(
    clues: Sequence[Clues], roster: Roster, *, with_dumps: bool = True
) -> Progress:
    """From the flight recorder, and from the watchdog for what that lacks."""
    groups: dict[str, Group] = {}
    found = (each.dump for each in clues if with_dumps)
    dumps = {dump.rank: dump for dump in found if dump and dump.rank is not None}
    for rank, dump in dumps.items():
        for standing in dump.standings:
            group = groups.setdefault(standing.group, Group(standing.group))
            group.standings[rank] = replace(standing)
            group.members = group.members or dump.members.get(standing.group)
    for rank, standing in (pair for each in clues for pair in each.watchdog):
        group = groups.setdefault(standing.group, Group(standing.group))
        # The watchdog words a call differently, so its calls cannot be compared with a dump's.
        known = group.standings.setdefault(rank, replace(standing, steps={}) if dumps else standing)
        if known.stuck is None:  # once a communicator is aborted, its calls look finished
            known.stuck = standing.stuck
    for group in groups.values():
        group.is_world = group.name == WORLD
        if group.is_world:
            group.members = group.members or range(roster.size)
        _infer_waits(group)
    return Progress(list(groups.values()), set(dumps))


def library_progress(clues: Sequence[Clues], roster: Roster) -> Progress:
    """From the `COLL` lines of NCCL and RCCL."""
    calls = [(each.path, log) for each in clues for log in each.calls]
    seats = {_place(seat): seat for each in clues for seat in each.processes.seats if calls}
    members: defaultdict[_Communicator, dict[int, int]] = defaultdict(dict)
    made: Counter[int | None] = Counter()
    roles = {}  # the ranks of a job make their communicators in one order
    for place, seat in seats.items():
        if (rank := roster.identify(seat.who).rank) is not None:
            members[seat.communicator, seat.size][seat.rank] = rank
            roles[place] = str(made[rank])
            made[rank] += 1
    logs: defaultdict[_Communicator, dict[int, _Logged]] = defaultdict(dict)
    for path, log in calls:
        known = seats.get(_place(log))
        rank = roster.identify(known.who if known else log.who).rank
        if rank is None and not seats and len(roster.hosts) <= 1:
            rank = log.who.device
        own = logs[known.communicator if known else None, log.size]
        if rank in own:  # two launches, or two communicators that nothing tells apart
            return Progress([], set())
        if rank is not None:
            own[rank] = _Logged(path, log, roles.get(_place(log)))
    groups = []
    for (name, size), own in logs.items():
        if (name or size >= roster.size) and (standings := dict(_logged_standings(own))):
            seated = [rank for _, rank in sorted(members[name, size].items())]
            groups.append(Group(name or WORLD, seated or None, standings, size >= roster.size))
            _infer_waits(groups[-1], from_the_start=all(e.log.is_whole for e in own.values()))
    return Progress(groups, {rank for group in groups for rank in group.standings})


def _place(of: Seat | CallLog) -> tuple[str | None, int | None, str]:
    return of.who.host, of.who.pid, of.handle


def _logged_standings(logs: dict[int, _Logged]) -> Iterator[tuple[int, Standing]]:
    """Numbers calls by the library's count where all ranks raise it alike, or else by counting."""
    all_logs = [each.log for each in logs.values()]
    has_transfers = any(not each.call.name for log in all_logs for each in log.latest)
    by_count = not has_transfers and all(log.latest[-1].op_count for log in all_logs)
    if not (by_count or all(log.is_whole for log in all_logs)):
        return
    for rank, (path, log, role) in logs.items():
        calls = [each for each in log.latest if each.call.name]
        steps = {
            each.op_count + 1 if by_count else number: Step(each.call, each.line)
            for number, each in enumerate(calls, log.total - len(calls) + 1)
        }
        last = log.latest[-1]
        # After a send or a receive it may well be waiting in that.
        entered = max(steps) if last.call.name else None
        evidence = Line.quoting(last.line, last.text).evidence(path)
        yield rank, Standing("", evidence, role, entered, shows_waits=False, steps=steps)


def _infer_waits(group: Group, *, from_the_start: bool = False) -> None:
    """Without a record of what finished, a rank waits in the first call that another lacks."""
    entered = [each.entered for each in group.standings.values() if each.entered is not None]
    if from_the_start and set(group.members or ()) - set(group.standings):
        entered.append(0)
    for standing in group.standings.values():
        if not standing.shows_waits and (standing.entered or 0) > min(entered, default=0):
            standing.stuck = min(entered) + 1
