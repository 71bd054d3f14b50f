"""Puts communicators together from the lines that their ranks print while they initialise."""

from dataclasses import dataclass, field
from typing import Any

from ringcheck.model.explain.debug_log import Communicator
from ringcheck.model.explain.topology import RING_PATTERN, TREE_PATTERNS, Search

MAX_COMMUNICATORS = 1000
_MAX_STARTING = 50_000  # ranks at one time
_MAX_RINGS = 512


@dataclass(frozen=True, slots=True)
class Origin:
    """The thread that printed a line. One thread initialises one rank at a time."""

    host: str
    thread: str
    device: str


@dataclass(slots=True)
class _Rank:
    origin: Origin
    line: int
    number: int | None = None
    started: bool = False
    completed: bool = False
    facts: dict[str, Any] = field(default_factory=dict)  # fields of Communicator
    rings: dict[int, tuple[int, ...]] = field(default_factory=dict)


@dataclass(slots=True)
class _Group:
    line: int
    facts: dict[str, Any] = field(default_factory=dict)
    members: set[int | tuple[str, str]] = field(default_factory=set)
    hosts: dict[str, None] = field(default_factory=dict)
    unfinished: set[int] = field(default_factory=set)
    nearly_finished: set[int] = field(default_factory=set)  # of those; they counted their channels
    has_completed: bool = False  # on any rank


class Communicators:
    def __init__(self) -> None:
        self.left_out: int | None = None  # the line of the first one past the limit
        self._starting: dict[tuple[str, str], _Rank] = {}
        self._groups: list[_Group] = []
        self._is_closed = False
        self._by_identity: dict[tuple[str | None, int | None], list[_Group]] = {}

    def start(self, origin: Origin, line: int, rank: int, ranks: int, id: str | None) -> None:
        self._end(origin)
        self.identify(origin, line, rank, {"ranks": ranks, "id": id})
        self._rank(origin, line).started = True

    def identify(self, origin: Origin, line: int, rank: int, facts: dict[str, Any]) -> None:
        self._rank(origin, line).number = rank
        self.note(origin, line, facts)

    def complete(self, origin: Origin, line: int, rank: int, ranks: int, id: str | None) -> None:
        self.identify(origin, line, rank, {"ranks": ranks, "id": id})
        self._rank(origin, line).completed = True
        self._end(origin)

    def note(self, origin: Origin, line: int, facts: dict[str, Any]) -> None:
        self._rank(origin, line).facts.update(facts)

    def loaded(self, origin: Origin, line: int, graph: int) -> None:
        facts = self._rank(origin, line).facts
        facts["graphs_loaded"] = tuple(sorted({*facts.get("graphs_loaded", ()), graph})[:16])

    def searched(self, origin: Origin, line: int, search: Search) -> None:
        # The ring is searched first, so a second one belongs to the thread's next communicator.
        if search.pattern == RING_PATTERN and "ring_search" in self._rank(origin, line).facts:
            self._end(origin)
        facts = self._rank(origin, line).facts
        if search.pattern == RING_PATTERN:
            facts.update(ring_search=search, ring_channels=search.channels)
        elif search.pattern in TREE_PATTERNS and "tree_search" not in facts:
            facts.update(tree_search=search, tree_channels=search.channels)
        else:
            return  # CollNet or NVLS
        if search.is_fallback:
            facts["fallback"] = True

    def ring(
        self, origin: Origin, line: int, channel: int, total: int | None, order: tuple[int, ...]
    ) -> None:
        rank = self._rank(origin, line)
        if channel < _MAX_RINGS:
            rank.rings[channel] = order
        rank.facts["coll_channels"] = total or channel + 1

    def finish(self, *, torn: bool = False) -> tuple[Communicator, ...]:
        """In a `torn` log a rank's last line may be lost, if it got that far and others ended."""
        for rank in list(self._starting.values()):
            self._end(rank.origin)
        for group in self._groups:
            if torn and group.has_completed:
                group.unfinished -= group.nearly_finished
        return tuple(map(_communicator, sorted(self._groups, key=lambda group: group.line)))

    def close_if_full(self) -> bool:
        """Whether later lines can add nothing: the list is full, and none on it lacks a rank."""
        if self.left_out and not self._is_closed:
            self._is_closed = all(len(g.members) >= g.facts.get("ranks", 0) for g in self._groups)
        if self._is_closed:
            self._starting.clear()
        return self._is_closed

    def _rank(self, origin: Origin, line: int) -> _Rank:
        rank = self._starting.get((origin.host, origin.thread))
        if rank is None:
            if len(self._starting) >= _MAX_STARTING:
                self._end(next(iter(self._starting.values())).origin)
            rank = self._starting[origin.host, origin.thread] = _Rank(origin, line)
        return rank

    def _end(self, origin: Origin) -> None:
        rank = self._starting.pop((origin.host, origin.thread), None)
        if rank is None or (group := self._group_of(rank)) is None:
            return
        facts = {name: value for name, value in rank.facts.items() if value is not None}
        if rank.rings:
            facts["rings"] = tuple(order for _, order in sorted(rank.rings.items()))
            facts["first_ring"] = rank.rings.get(0)
        leads = rank.number == 0 or rank.rings  # only rank 0 prints the rings
        group.facts = group.facts | facts if leads else facts | group.facts
        group.hosts[origin.host] = None
        group.line = min(group.line, rank.line)
        group.has_completed |= rank.completed
        if rank.started and not rank.completed and rank.number is not None:
            group.unfinished.add(rank.number)
            if "coll_channels" in rank.facts:
                group.nearly_finished.add(rank.number)

    def _group_of(self, rank: _Rank) -> _Group | None:
        id = rank.facts.get("id")
        member = (rank.origin.host, rank.origin.device) if rank.number is None else rank.number
        alike = self._by_identity.get((id, rank.facts.get("ranks")), [])
        # Without an id, a rank joins the first communicator of its size that still lacks it.
        group = next((group for group in alike if id or member not in group.members), None)
        if group is None:
            if len(self._groups) >= MAX_COMMUNICATORS:
                self.left_out = self.left_out or rank.line
                return None
            group = _Group(rank.line)
            self._groups.append(group)
            if not id:
                alike = [old for old in alike if len(old.members) != rank.facts.get("ranks")]
            self._by_identity[id, rank.facts.get("ranks")] = [*alike[-64:], group]
        group.members.add(member)
        return group


def _communicator(group: _Group) -> Communicator:
    ranks = group.facts.get("ranks") or 0
    cut = any(len(order) < ranks for order in group.facts.get("rings", ()))
    return Communicator(
        **group.facts,
        rings_cut=cut,
        hosts=tuple(group.hosts),
        unfinished_ranks=tuple(sorted(group.unfinished)),
        line=group.line,
    )
