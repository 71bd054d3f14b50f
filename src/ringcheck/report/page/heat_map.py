"""The colours of a fleet: a tile for each host, and a cell for each pair that was tried."""

from dataclasses import dataclass

from ringcheck.analysis.fleet_evidence import FleetEvidence, Reading
from ringcheck.model.run.fleet import Fleet, HostVerdict
from ringcheck.model.units import format_busbw

_MAX_HOSTS = 48  # in the matrix
_FULL_AT = 3  # times the tolerance: the shortfall at which the colour is deepest


@dataclass(frozen=True)
class Cell:
    tone: str  # a class of the style sheet
    depth: int  # of the colour, in percent
    text: str
    title: str


@dataclass(frozen=True)
class HeatMap:
    fleet: Fleet
    tiles: list[Cell]  # only where the matrix cannot hold all hosts
    rows: dict[str, list[Cell | None]]


def heat_map(fleet: Fleet) -> HeatMap:
    evidence = FleetEvidence(fleet.launches, fleet.standards)
    names = [verdict.host for verdict in fleet.hosts]
    tiles = []
    if len(names) > _MAX_HOSTS:
        tiles = [_tile(fleet, verdict) for verdict in fleet.hosts]
        odd = [v.host for v in fleet.hosts if v.status != "good"]
        odd += [host for link in fleet.links for host in link.hosts]
        with_partners = (name for host in odd for name in (host, *evidence.partners[host]))
        chosen = set(list(dict.fromkeys(with_partners))[:_MAX_HOSTS])
        names = [name for name in names if name in chosen]

    def cell(one: str, other: str) -> Cell | None:
        if one == other:
            reading, typical, name = evidence.alone.get(one), fleet.alone_busbw, f"{one} alone"
        else:
            reading, typical = evidence.partners[one].get(other), fleet.pair_busbw
            name = f"{one} + {other}"
        return _cell(fleet, reading, typical, name) if reading else None

    return HeatMap(fleet, tiles, {one: [cell(one, other) for other in names] for one in names})


def _cell(fleet: Fleet, reading: Reading, typical: float | None, name: str) -> Cell:
    if reading.fault not in (None, "slow"):
        return Cell("failed", 85, "✕", f"{name}: {reading.witness.reason}")
    if reading.busbw is None or not typical:
        return Cell("passed", 25, "ok", f"{name}: right values; not timed")
    share = reading.busbw / typical
    tone, depth = _colour(fleet, share, bad=bool(reading.fault))
    return Cell(tone, depth, f"{share * 100:.0f}", f"{name}: {format_busbw(reading.busbw)} GB/s")


def _tile(fleet: Fleet, verdict: HostVerdict) -> Cell:
    tone, depth = ("failed" if verdict.is_bad else "warning"), 85
    if verdict.status == "good":
        share = (verdict.pair_busbw or 1) / (fleet.pair_busbw or verdict.pair_busbw or 1)
        tone, depth = _colour(fleet, share, bad=False)
    return Cell(tone, depth, "", f"{verdict.host}: {verdict.reason}")


def _colour(fleet: Fleet, share: float, *, bad: bool) -> tuple[str, int]:
    """Green fades towards the limit, and red deepens beyond it."""
    shortfall = max(1 - share, 0) / fleet.standards.tolerance
    if bad:
        return "failed", round(25 + 45 * min(shortfall / _FULL_AT, 1))
    return "passed", round(45 - 35 * min(shortfall, 1))
