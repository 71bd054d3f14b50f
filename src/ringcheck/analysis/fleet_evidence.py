"""What trials show of hosts and links. The rounds to come and the verdicts both rest on it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from statistics import median, median_high

from ringcheck.model.fleet import Fault, Standards, Trial

WITNESSES = 2  # good partners that a host must fail with: with one, it may be the link


@dataclass(frozen=True)
class Reading:
    """All trials of one host alone, or of one pair."""

    trials: Sequence[Trial]
    busbw: float | None
    fault: Fault | None

    @property
    def witness(self) -> Trial:
        """The trial that shows the fault."""
        return next((t for t in self.trials if t.ending == self.fault), self.trials[-1])


class FleetEvidence:
    def __init__(self, trials: Iterable[Trial], standards: Standards) -> None:
        groups: dict[tuple[str, ...], list[Trial]] = defaultdict(list)
        for trial in trials:
            if trial.ending != "busy":
                groups[tuple(sorted(trial.hosts))].append(trial)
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
        # A host that one lucky trial cleared is no witness against others.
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
    groups: dict[tuple[str, ...], list[Trial]], tolerance: float, floor: float | None
) -> tuple[float | None, dict[tuple[str, ...], Reading]]:
    figures = {
        hosts: median_high(measured)
        for hosts, trials in groups.items()
        if (measured := [t.busbw for t in trials if t.ending == "ran" and t.busbw is not None])
    }
    typical = _typical(figures, tolerance)
    least = max((typical or 0) * (1 - tolerance), floor or 0)
    return typical, {
        hosts: Reading(trials, figures.get(hosts), _fault(trials, figures.get(hosts), least))
        for hosts, trials in groups.items()
    }


def _typical(figures: dict[tuple[str, ...], float], tolerance: float) -> float | None:
    """The median among the good. A plain median fails early: one slow host spoils many pairs."""
    best: dict[str, float] = {}
    for hosts, busbw in figures.items():
        for host in hosts:
            best[host] = max(best.get(host, 0), busbw)
    if not best:
        return None
    upper_quartile = sorted(best.values())[len(best) * 3 // 4]
    return median(f for f in figures.values() if f >= upper_quartile * (1 - tolerance))


def _fault(trials: Sequence[Trial], busbw: float | None, least: float) -> Fault | None:
    """One wrong value counts for good. Anything else counts if most trials show it."""
    failures = [t.ending for t in trials if t.ending != "ran" and t.ending != "busy"]
    if "wrong_values" in failures:
        return "wrong_values"
    if 2 * len(failures) > len(trials):
        return failures[-1]
    return "slow" if busbw is not None and busbw < least else None
