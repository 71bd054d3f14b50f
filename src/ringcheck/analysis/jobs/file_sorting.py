"""Sorts files into jobs. Those in one folder are one job, unless they show otherwise."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import PurePath

from ringcheck.analysis.jobs.clues import Clues
from ringcheck.analysis.jobs.roster import world_seats
from ringcheck.model.explain.explained import ExplainedFile

_MAX_CANDIDATES = 64  # of the jobs that a file might join; with more, it joins none by guess
_STREAM = re.compile(r"(?<![a-z])(?:std)?(?:out(?:put)?|err(?:or)?)(?![a-z])|(?<=\.)[oe](?=\d+$)")

_Process = tuple[str | None, int]


@dataclass(eq=False)
class _Part:
    """Files that are taken to be of one job, and what they show of it."""

    paths: set[str]
    results: set[str] = field(default_factory=set)  # the files with benchmarks or tests
    launchers: set[str] = field(default_factory=set)  # those with the last words of a launcher
    agents: set[str] = field(default_factory=set)  # or of one host's torchrun
    links: set[Hashable] = field(default_factory=set)  # a file that shares one belongs here
    processes: set[_Process] = field(default_factory=set)
    seats: dict[Hashable, _Process] = field(default_factory=dict)  # each has room for one process
    ranks: set[int] = field(default_factory=set)
    mixed: set[int] = field(default_factory=set)  # the ranks that share a file with others
    led: set[int] = field(default_factory=set)  # the ranks in the files of `agents`
    spans: set[str] = field(default_factory=set)  # the files with lines of several hosts
    dumped: set[int] = field(default_factory=set)
    hosts: set[str] = field(default_factory=set)
    communicators: set[str] = field(default_factory=set)
    sizes: set[int] = field(default_factory=set)

    @property
    def is_launch(self) -> bool:
        return bool(self.results or self.launchers or self.agents)

    @property
    def lists_all_processes(self) -> bool:
        return bool(self.processes) and (
            bool(self.results) or len(self.ranks) >= max(self.sizes, default=math.inf)
        )

    def absorb(self, other: "_Part") -> None:
        for each in fields(self):
            getattr(self, each.name).update(getattr(other, each.name))


def group_files(
    files: Iterable[tuple[ExplainedFile, Clues]], folder_of: Callable[[str], PurePath]
) -> list[set[str]]:
    """The paths of each job's files."""
    pools: defaultdict[PurePath, list[_Part]] = defaultdict(list)
    for file, clues in files:
        pools[folder_of(file.path)].append(_part(file, clues))
    beneath = Counter(up for folder in pools for up in (folder, *folder.parents))
    below: defaultdict[PurePath, list[_Part]] = defaultdict(list)
    jobs = []
    for folder in sorted(beneath, key=lambda each: len(each.parts), reverse=True):
        parts = _with_subfolders(_join(pools.get(folder, [])), below.pop(folder, []))
        # Dumps, or the logs of one host, often have a folder of their own.
        is_piece = len(parts) == 1 and not (parts[0].results or parts[0].launchers)
        has_siblings = beneath[folder.parent] > beneath[folder]
        if is_piece and (has_siblings or any(up in pools for up in folder.parents)):
            below[folder.parent] += parts
        else:
            jobs += parts
    return [job.paths for job in jobs]


def _part(file: ExplainedFile, clues: Clues) -> _Part:
    found, part = clues.processes, _Part({file.path})
    own = {file.path}
    part.results = set(own) if file.benchmarks or file.cases else set()
    part.launchers = set(own) if found.launchers else set()
    part.agents = set(own) if found.agents else set()
    for who in (*found.sightings, *found.stopped):
        host = who.host.partition(".")[0] if who.host else None
        part.hosts |= {host} if host and host != "localhost" else set()
        part.ranks |= set() if who.rank is None else {who.rank}
        if who.pid and host != "localhost" and host:
            part.processes.add((host, who.pid))
            if who.rank is not None:
                part.seats[who.rank] = host, who.pid
    part.spans = set(own) if len(part.hosts) > 1 else set()
    part.led = set(part.ranks) if found.agents else set()
    part.mixed = set(part.ranks) if len(part.ranks) > 1 else set()
    for seat in found.seats:
        if seat.communicator and seat.communicator.startswith("0x") and seat.who.pid:
            part.communicators.add(seat.communicator)
            part.seats[seat.communicator, seat.rank] = seat.who.host, seat.who.pid
    world = world_seats(list(found.seats))
    part.sizes = {seat.size for seat in world}
    part.ranks |= {seat.rank for seat in world}
    if clues.dump and clues.dump.rank is not None:
        part.dumped = {clues.dump.rank}
        part.ranks.add(clues.dump.rank)
    stem = _STREAM.sub("", PurePath(file.path).name.removesuffix(".gz"))
    part.links = {*part.processes, *part.communicators, (PurePath(file.path).parent, stem)}
    return part


def _join(parts: list[_Part]) -> list[_Part]:
    linked = _join_linked(parts)
    launches = _join_fitting([part for part in linked if part.is_launch])
    loose = [part for part in linked if not part.is_launch]
    if len(launches) == 1:
        return launches + _join_fitting([part for part in loose if not _adopts(launches, part)])
    return launches + [part for part in _join_fitting(loose) if not _adopts(launches, part)]


def _join_linked(parts: list[_Part]) -> list[_Part]:
    """Joins the parts that share a process, a communicator or, as `.out` and `.err`, a name."""
    owners: dict[Hashable, _Part] = {}
    absorbed_by: dict[_Part, _Part] = {}

    def current(part: _Part) -> _Part:
        while part in absorbed_by:
            part = absorbed_by[part]
        return part

    for part in parts:
        for link in sorted(part.links, key=str):
            owner, own = current(owners.setdefault(link, part)), current(part)
            if owner is not own and not _clash(owner, own):
                small, large = sorted((own, owner), key=lambda each: len(each.paths))
                large.absorb(small)
                absorbed_by[small] = large
    return [part for part in parts if part not in absorbed_by]


def _join_fitting(parts: list[_Part]) -> list[_Part]:
    joined: list[_Part] = []
    for part in parts:
        if first := next((each for each in joined[:_MAX_CANDIDATES] if _fit(each, part)), None):
            first.absorb(part)
        else:
            joined.append(part)
    return joined


def _adopts(jobs: Sequence[_Part], part: _Part) -> bool:
    """Adds the part to the job that it fits, unless it fits several."""
    fitting = [job for job in jobs if _fit(job, part)] if len(jobs) <= _MAX_CANDIDATES else []
    if len(jobs) > 1:
        fitting = [job for job in fitting if job.hosts & part.hosts or (job.agents and part.dumped)]
    if len(fitting) == 1:
        fitting[0].absorb(part)
    return len(fitting) == 1


def _with_subfolders(own: list[_Part], below: list[_Part]) -> list[_Part]:
    """Folders side by side are one job only if each holds other ranks."""
    apart: list[_Part] = []
    for part in below:
        others = (each for each in apart[:_MAX_CANDIDATES] if each.ranks and part.ranks)
        if first := next((e for e in others if not e.ranks & part.ranks and _fit(e, part)), None):
            first.absorb(part)
        else:
            apart.append(part)
    launches = [part for part in own or apart if part.is_launch or (own and part.ranks)]
    return own + [part for part in apart if part.is_launch or not _adopts(launches, part)]


def _clash(one: _Part, other: _Part) -> bool:
    """Whether they cannot be of one job."""
    few, many = sorted((one.seats, other.seats), key=len)
    taken = any(many.get(seat, process) != process for seat, process in few.items())
    is_twice = (one.results and other.results) or (one.launchers and other.launchers)
    return bool(taken or is_twice or one.dumped & other.dumped or one.led & other.led)


def _fit(one: _Part, other: _Part) -> bool:
    """Whether nothing speaks against their being one job, where nothing links them."""
    if _clash(one, other) or one.mixed & other.mixed:
        return False
    if one.is_launch and other.is_launch:
        are_hosts = one.agents and other.agents and not (one.launchers or other.launchers)
        are_named = (one.ranks and other.ranks) or (one.hosts and other.hosts)
        return bool(are_hosts and are_named and not one.ranks & other.ranks) and not (
            one.hosts & other.hosts
        )
    if one.communicators and other.communicators:  # and they share none
        return one.sizes == other.sizes and not one.ranks & other.ranks
    return not (_excludes(one, other) or _excludes(other, one))


def _excludes(job: _Part, rest: _Part) -> bool:
    is_pytorch = bool(rest.dumped or rest.mixed)
    is_foreign = bool(rest.processes) and rest.processes.isdisjoint(job.processes)
    is_whole = job.lists_all_processes or bool(job.spans and len(rest.processes) > 1)
    return (bool(job.results) and is_pytorch) or (is_whole and is_foreign)
