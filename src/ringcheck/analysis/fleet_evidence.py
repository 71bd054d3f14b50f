"""What launches show of hosts and links. The rounds to come and the verdicts both rest on it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from statistics import median, median_high

from ringcheck.model.run.fleet import Fault, FleetLaunch, Standards

WITNESSES = 2  # good partners that a host must fail with: with one, it may be the link


@dataclass(frozen=True)
class Reading:
    """All launches of one host alone, or of one pair."""

    launches: Sequence[FleetLaunch]
    busbw: float | None
    fault: Fault | None

    @property
    def witness(self) -> FleetLaunch:
        """The launch that shows the fault."""
        return next(
            (each for each in self.launches if each.ending == self.fault), self.launches[-1]
        )


class FleetEvidence:
    def __init__(self, launches: Iterable[FleetLaunch], standards: Standards) -> None:
        groups: dict[tuple[str, ...], list[FleetLaunch]] = defaultdict(list)
        for launch in launches:
            if launch.ending != "busy":
                groups[tuple(sorted(launch.hosts))].append(launch)
        singles, pairs = ({h: g for h, g in groups.items() if len(h) == n} for n in (1, 2))
        self.alone_busbw, alone = _read(singles, standards.tolerance, standards.floor_alone)
        self.pair_busbw, self.links = _read(pairs, standards.tolerance, standards.floor)
        self.alone = {host: reading for (host,), reading in alone.items()}
        self.partners: dict[str, dict[str, Reading]] = defaultdict(dict)
        for (one, other), reading in self.links.items():
            self.partners[one][other] = self.partners[other][one] = reading

        self.bad_alone = {host for host, reading in self.alone.items() if reading.fault}
        cleared = {h for hosts, r in self.links.items() if not r.fault for h in hosts}
        cleared -= self.bad_alone
        # A host that one lucky launch cleared is no witness against others.
        credible = cleared - self._blame(cleared)
        self.blamed = self._blame(credible)
        self.good = cleared - self.blamed

    def faults_with(self, host: str, among: Set[str]) -> dict[str, Reading]:
        return {p: r for p, r in self.partners[host].items() if r.fault and p in among}

    def _blame(self, witnesses: Set[str]) -> set[str]:
        blamed = set()
        for host in self.partners.keys() - self.bad_alone:
            faults = [reading.fault for reading in self.faults_with(host, witnesses).values()]
            sound = sum(not reading.fault for reading in self.partners[host].values())
            if (
                len(faults) >= max(WITNESSES, sound + 1)
                or faults.count("wrong_values") >= WITNESSES
            ):
                blamed.add(host)
        return blamed


def _read(
    groups: dict[tuple[str, ...], list[FleetLaunch]], tolerance: float, floor: float | None
) -> tuple[float | None, dict[tuple[str, ...], Reading]]:
    figures = {
        hosts: median_high(measured)
        for hosts, launches in groups.items()
        if (
            measured := [
                each.busbw for each in launches if each.ending == "ran" and each.busbw is not None
            ]
        )
    }
    typical = _typical(figures, tolerance)
    least = max((typical or 0) * (1 - tolerance), floor or 0)
    return typical, {
        hosts: Reading(launches, figures.get(hosts), _fault(launches, figures.get(hosts), least))
        for hosts, launches in groups.items()
    }


def _typical(figures: dict[tuple[str, ...], float], tolerance: float) -> float | None:
    """Returns the median of the good figures only, since one slow host spoils many pairs."""
    best: dict[str, float] = {}
    for hosts, busbw in figures.items():
        for host in hosts:
            best[host] = max(best.get(host, 0), busbw)
    if not best:
        return None
    upper_quartile = sorted(best.values())[len(best) * 3 // 4]
    return median(f for f in figures.values() if f >= upper_quartile * (1 - tolerance))


def _fault(launches: Sequence[FleetLaunch], busbw: float | None, least: float) -> Fault | None:
    """Returns the fault that most launches show. One wrong value is enough, though."""
    failures = [each.ending for each in launches if each.ending != "ran" and each.ending != "busy"]
    if "wrong_values" in failures:
        return "wrong_values"
    if 2 * len(failures) > len(launches):
        return failures[-1]
    return "slow" if busbw is not None and busbw < least else None
