"""Which hosts to try next. No host is in two launches of one round."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set

from ringcheck.analysis.fleet_evidence import WITNESSES, FleetEvidence
from ringcheck.model.run.fleet import FleetLaunch, Standards

Round = list[tuple[str, ...]]

_SMALL_FLEET = 4  # so few hosts show what is good only if all meet each other
_MAX_BLIND_PARTNERS = 3  # where no pair is good, more would only say so again


def max_rounds(hosts: int) -> int:
    """Returns the limit on rounds. Each can double the hosts that are known to be good."""
    return 6 + math.ceil(math.log2(hosts))


def next_round(
    hosts: Sequence[str],
    launches: Sequence[FleetLaunch],
    standards: Standards,
    away: Set[str] = frozenset(),
) -> Round:
    """Returns the next launches, or none if they would change no verdict. `away` are in use."""
    # Waiting for a busy host again would hold up its partner for nothing.
    busy = {host for launch in launches if launch.ending == "busy" for host in launch.hosts}
    free = [host for host in hosts if host not in away and host not in busy]
    return _Planner(free, launches, standards).plan()


def all_pairs(hosts: Sequence[str]) -> Iterator[Round]:
    """Yields every pair once, in the fewest rounds: the circle method of tournaments."""
    seats: list[str | None] = [*hosts, *[None] * (len(hosts) % 2)]
    for _ in range(len(seats) - 1):
        facing = zip(seats[: len(seats) // 2], reversed(seats), strict=False)
        if pairs := [(one, other) for one, other in facing if one and other]:
            yield list(pairs)
        seats.insert(1, seats.pop())


class _Planner:
    def __init__(
        self, free: Sequence[str], launches: Sequence[FleetLaunch], standards: Standards
    ) -> None:
        self._evidence = FleetEvidence(launches, standards)
        self._free = dict.fromkeys(free)
        self._met: dict[str, set[str]] = defaultdict(set)
        for launch in launches:
            for host in launch.hosts:
                self._met[host].update(launch.hosts)
        self._round: Round = []

    def plan(self) -> Round:
        evidence = self._evidence
        for host in list(self._free):
            alone = evidence.alone.get(host)
            if alone is None or (alone.fault == "slow" and len(alone.launches) == 1):
                self._add(host)
            elif alone.fault or host in evidence.blamed:
                del self._free[host]
        working = len(evidence.alone) - len(evidence.bad_alone)
        wanted = working - 1 if working <= _SMALL_FLEET else WITNESSES

        suspects = [h for h in self._free if evidence.partners[h] and h not in evidence.good]
        self._match(suspects, [host for host in self._free if host in evidence.good])
        for pair, link in evidence.links.items():
            in_doubt = link.fault and len(link.launches) == 1 and evidence.good.issuperset(pair)
            if in_doubt and all(host in self._free for host in pair):
                self._add(*pair)
        if not evidence.good:
            suspects = [h for h in suspects if len(evidence.partners[h]) < _MAX_BLIND_PARTNERS]
        unmet = {*suspects, *(h for h in self._free if len(evidence.partners[h]) < wanted)}
        seekers = [host for host in self._free if host in unmet]
        self._match(seekers, seekers)
        self._match(seekers, [host for host in self._free if host in evidence.good])
        return self._round

    def _match(self, seekers: Sequence[str], partners: Sequence[str]) -> None:
        """Each seeker gets the first free partner that it has not met: mostly a near one."""
        pool = dict.fromkeys(host for host in partners if host in self._free)
        for host in seekers:
            if host in self._free and (
                partner := next((p for p in pool if p not in self._met[host]), None)
            ):
                self._add(host, partner)
                pool.pop(host, None)
                del pool[partner]

    def _add(self, *hosts: str) -> None:
        self._round.append(hosts)
        for host in hosts:
            del self._free[host]
