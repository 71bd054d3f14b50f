"""Works out which rank and host a process is, from what all files of a job say about it."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import permutations
from pathlib import PurePath
from typing import TypeVar

from ringcheck.analysis.jobs.clues import Clues
from ringcheck.model.explain.processes import Processes, Seat, Who

MAX_RANKS = 1 << 20  # a larger number in a log is no rank

_MAX_PER_HOST = 256
_MAX_TORN = 16  # hosts of one process id; more are containers, which all use the same ids
_ADDRESS = re.compile(r"[\d.]+|.*:.*")
_THIS_HOST = re.compile(r"localhost(?:\..*)?|127\..*|::1|0\.0\.0\.0")
_T = TypeVar("_T")


class Roster:
    def __init__(self, clues: Sequence[Clues], peers: Iterable[str] = ()) -> None:
        """`peers` are hosts and addresses that messages name as the other end of a connection."""
        found = [each.processes for each in clues]
        seats = [seat for each in found for seat in each.seats]
        self._ranks: defaultdict[Hashable, set[int]] = defaultdict(set)
        self._hosts: defaultdict[Hashable, set[str]] = defaultdict(set)
        self._addresses = {
            address: who for each in found for address, who in each.addresses.items()
        }
        agents = {agent for each in found for agent in each.agents}
        supervised = [
            who for each in found for who in (*each.stopped, *(e.who for e in each.exits))
        ]

        facts = [who for each in clues for who in _sightings(each)] + supervised + list(agents)
        facts += (seat.who._replace(rank=seat.rank) for seat in world_seats(seats))
        facts += (seat.who for seat in seats)
        facts += (who for each in found for who in _led_by_agents(each))
        self._spellings = _spellings(who.host for who in facts if who.host)
        for torn, whole in _torn_names(facts):
            self._spellings[_short(torn)] = self._spellings.get(_short(whole), whole)
        self.hosts = set(self._spellings.values())
        self._tasks_are_ranks = not any(agent.task is not None for agent in agents) and all(
            who.task == who.rank for who in facts if None not in (who.task, who.rank)
        )
        self._first_ranks = {
            self._host(who): who.rank - who.local_rank
            for who in facts
            if who.rank is not None and who.local_rank is not None
        }
        # One torchrun shows how many ranks its host has, and which.
        first = max(self._first_ranks.values(), default=0)
        pids = {who.pid for who in supervised if who.pid} if len(agents) == 1 else set()
        self._supervised = range(first, first + len(pids))
        named = {self.host_at(peer) for peer in peers if not _ADDRESS.fullmatch(peer)} - {None}
        self._is_one_host = len(agents) <= 1 and len({*self.hosts, *named}) <= 1

        self._learn(facts)
        self._learn([self.identify(who) for who in facts])
        identified = [self.identify(who).rank for who in facts]
        reported = [rank for each in clues for rank, _ in each.watchdog]
        reported += (each.dump.rank for each in clues if each.dump and each.dump.rank is not None)
        # The ranks whose output is among the files, as far as it shows.
        self.heard = {
            rank
            for rank in (*identified, *reported, *self._supervised)
            if rank is not None and rank < MAX_RANKS
        }
        sizes = [seat.size for seat in seats] + [size for each in found for size in each.sizes]
        sizes += (max(g) + 1 for each in clues if each.dump for g in each.dump.members.values())
        stated = max((size for size in sizes if size <= MAX_RANKS), default=0)
        self.is_size_stated = bool(stated or pids)
        self.size = max(stated, max(self.heard, default=-1) + 1)

    def identify(self, who: Who) -> Who:
        """With its rank and its host, where these can be told."""
        who = who._replace(host=self._host(who))
        host = who.host or _first_sure(self._hosts, self._keys(who))
        who = who._replace(host=host)
        rank = who.rank if who.rank is not None else self._rank(who)
        return who._replace(rank=rank, host=host or self._host_of(rank, who))

    def host_at(self, peer: str) -> str | None:
        """The host with that name or address; the address itself, if no log shows whose it is."""
        peer = peer.strip("[]").partition("%")[0]
        if _THIS_HOST.fullmatch(peer):
            return None
        if owner := self._addresses.get(peer):
            return self.identify(owner).host
        return self._spellings.get(_short(peer), peer)

    def ranks_on(self, host: str) -> set[int]:
        return self._ranks.get(("host", host), set())

    def holds_all_ranks(self, host: str | None) -> bool:
        return bool(host) and self.is_size_stated and len(self.ranks_on(host or "")) >= self.size

    def writer_of(self, clues: Clues) -> Who:
        """Who printed the lines of a file that do not say so themselves."""
        found = clues.processes
        seen = [self.identify(who) for who in found.sightings]
        in_path = set(re.split(r"[/._]", clues.path)) | set(PurePath(clues.path).stem.split("-"))
        hosts = {who.host for who in seen if who.host} or {
            host for host in self.hosts if _short(host) in in_path or _ends_name(host, clues.path)
        }
        processes = {(who.pid, who.rank) for who in seen}
        is_one_rank = len(processes) == 1 and not (found.launchers or found.agents)
        pid, rank = processes.pop() if is_one_rank else (None, None)
        shown = Who(hosts.pop() if len(hosts) == 1 else None, pid, rank=rank)
        return found.writer.filled_from(shown)

    def _host(self, who: Who) -> str | None:
        if who.host:
            return self.host_at(who.host) if _ADDRESS.fullmatch(who.host) else self._named(who.host)
        return self._spellings.get(_short(who.label)) if who.label else None

    def _named(self, host: str) -> str | None:
        return None if _THIS_HOST.fullmatch(host) else self._spellings.get(_short(host), host)

    def _rank(self, who: Who) -> int | None:
        if (rank := _first_sure(self._ranks, self._keys(who))) is not None:
            return rank
        if who.local_rank is not None:
            if who.host in self._first_ranks:
                return self._first_ranks[who.host] + who.local_rank
            if self._is_one_host:
                return self._supervised.start + who.local_rank
        return who.task if self._tasks_are_ranks else None

    def _host_of(self, rank: int | None, who: Who) -> str | None:
        if host := _first_sure(self._hosts, [("rank", rank)]):
            return host
        is_local = rank in self._supervised or (rank is None and who.pid and self._supervised)
        return next(iter(self.hosts), None) if is_local and self._is_one_host else None

    def _learn(self, facts: Iterable[Who]) -> None:
        for who in facts:
            who = who._replace(host=self._host(who))
            nowhere = who._replace(host=None)
            for key in {*self._keys(who), *self._keys(nowhere), ("host", who.host)}:
                if who.rank is not None:
                    self._ranks[key].add(who.rank)
                if who.host:
                    self._hosts[key].add(who.host)
            if who.host is None and who.pid and who.rank is not None:
                self._ranks["bare pid", who.pid].add(who.rank)

    def _keys(self, who: Who) -> Iterator[Hashable]:
        """By what a process is known, the surest first."""
        if who.rank is not None:
            yield "rank", who.rank
        if who.pid:
            if who.device is not None:
                yield "device", who.host, who.pid, who.device
            yield "pid", who.host, who.pid
            if len(self._hosts.get(("pid", None, who.pid), ())) <= 1:
                yield "bare pid", who.pid
        if who.bus:
            yield "bus", who.host, _bus_number(who.bus)
        if who.task is not None:
            yield "task", who.task


def world_seats(seats: Sequence[Seat]) -> list[Seat]:
    """The seats whose number is their process's rank in the job."""
    size = max((seat.size for seat in seats), default=0)
    largest = [seat for seat in seats if seat.size == size]
    numbers = defaultdict(set)
    for seat in largest:
        numbers[seat.who.host, seat.who.pid, seat.who.device].add(seat.rank)
    # Where a process has two numbers, even the largest communicators are sub-groups.
    return [] if any(len(each) > 1 for each in numbers.values()) else largest


def _sightings(clues: Clues) -> Iterator[Who]:
    writer = clues.processes.writer
    # A file can be named after one rank and yet hold a launcher's words about others.
    is_one_rank = len({who.pid for who in clues.processes.sightings} - {None}) <= 1
    yield from (
        who.filled_from(writer) if is_one_rank else who for who in clues.processes.sightings
    )
    yield writer


def _led_by_agents(found: Processes) -> Iterator[Who]:
    """torchrun's ranks are consecutive, and it lists the process of each as it ends them."""
    ended = [*found.stopped, *(end.who for end in found.exits)]
    pids = Counter(task for task, pid in {(who.task, who.pid) for who in ended} if pid)
    agents = Counter(agent.task for agent in found.agents)
    for host, _, _, rank, task, local_rank, *_ in (end.who for end in found.exits):
        if host and rank is not None and local_rank is not None:
            # Only srun's labels tell the processes of several hosts in one file apart.
            count = pids[task] if agents[task] == 1 else min(local_rank + 1, _MAX_PER_HOST)
            yield from (Who(host, rank=rank - local_rank + each) for each in range(count))


def _first_sure(known: dict[Hashable, set[_T]], keys: Iterable[Hashable]) -> _T | None:
    return next((next(iter(known[key])) for key in keys if len(known.get(key, ())) == 1), None)


def _spellings(hosts: Iterable[str]) -> dict[str, str]:
    """Launchers give a host's domain, and the library does not. The shortest spelling wins."""
    names = (h for h in set(hosts) if not (_THIS_HOST.fullmatch(h) or _ADDRESS.fullmatch(h)))
    return {_short(host): host for host in sorted(names, key=len, reverse=True)}


def _torn_names(facts: Sequence[Who]) -> Iterator[tuple[str, str]]:
    """Where lines ran into each other, a process's host lacks its start, or has more in front."""
    counts = Counter(who.host for who in facts)
    hosts = defaultdict(set)
    for who in facts:
        if who.pid and who.host:
            hosts[who.pid].add(who.host)
    for names in hosts.values():
        for one, other in permutations(names if len(names) <= _MAX_TORN else (), 2):
            if counts[one] < counts[other] and (one.endswith(other) or other.endswith(one)):
                yield one, other


def _short(host: str) -> str:
    return host if _ADDRESS.fullmatch(host) else host.partition(".")[0]


def _ends_name(host: str, path: str) -> bool:
    """As in `dmesg-gpu-07.txt`, where the host's name has hyphens itself."""
    return f"-{_short(host)}-" in f"-{PurePath(path).stem}-"


def _bus_number(bus: str) -> int | str:
    """One number for the kernel's `0000:1b:00.0`, nccl-tests' `0x1b` and the library's `1b000`."""
    if match := re.search(r"(?:([\da-f]{4,8}):)?([\da-f]{2}):[\da-f]{2}\b", bus.lower()):
        return int(match[1] or "0", 16) << 8 | int(match[2], 16)
    if re.fullmatch(r"(0x)?[\da-f]{1,16}", bus):
        return int(bus, 16) >> (0 if bus.startswith("0x") else 12)
    return bus
