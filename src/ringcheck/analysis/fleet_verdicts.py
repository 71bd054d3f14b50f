"""The verdict on each host and link, from any set of launches."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ringcheck.analysis.fleet_evidence import WITNESSES, FleetEvidence, Reading
from ringcheck.model.bench.comparison import format_percent
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.findings import Evidence, Finding
from ringcheck.model.run.fleet import (
    Fleet,
    FleetLaunch,
    HostStatus,
    HostVerdict,
    LinkVerdict,
    Standards,
)
from ringcheck.model.units import counted, first_few, format_busbw

_Ruling = tuple[HostStatus, str, Reading | None]


def judge_fleet(
    hosts: Sequence[str], launches: Sequence[FleetLaunch], standards: Standards, measured: str
) -> Fleet:
    judge = _Judge(launches, standards)
    verdicts, links = tuple(map(judge.host, hosts)), tuple(judge.links())
    return Fleet(
        summary=_summary(verdicts, links) or judge.all_good(len(hosts)),
        measured=measured,
        standards=standards,
        alone_busbw=judge.evidence.alone_busbw,
        pair_busbw=judge.evidence.pair_busbw,
        hosts=verdicts,
        links=links,
        launches=tuple(launches),
    )


def fleet_findings(fleet: Fleet) -> Iterator[Finding]:
    """Yields the findings that concern more than one host."""
    statuses = Counter(verdict.status for verdict in fleet.hosts)
    floors = (
        ("pair", fleet.pair_busbw, fleet.standards.floor),
        ("host alone", fleet.alone_busbw, fleet.standards.floor_alone),
    )
    for what, typical, floor in floors:
        if floor and typical is None:
            message = f"no {what} gave a figure to hold against the floor of {floor:g} GB/s"
            yield Finding.of(NOTHING_TESTED, message)
        elif floor and typical is not None and typical < floor:
            yield Finding.of(
                "slow_fleet",
                f"a typical {what} reaches {format_busbw(typical)} GB/s, "
                f"below the floor of {floor:g} GB/s",
            )
    failed = [launch for launch in fleet.launches if launch.ending not in ("ran", "busy")]
    if failed and len(fleet.hosts) > 2 and not statuses["good"]:
        yield Finding.of(
            "no_good_host", "no host is shown to be good, so the fault may lie in what they share"
        )
    good = {verdict.host for verdict in fleet.hosts if verdict.status == "good"}
    faulty = {frozenset(link.hosts) for link in fleet.links}
    for launch in failed:
        if good.issuperset(launch.hosts) and frozenset(launch.hosts) not in faulty:
            yield Finding.of(
                "failed_once",
                f"{' + '.join(launch.hosts)} failed once and then ran: {launch.reason}",
                evidence=Evidence(launch.log) if launch.log else None,
            )
    if untested := [verdict.host for verdict in fleet.hosts if verdict.status == "untested"]:
        yield Finding.of(NOTHING_TESTED, f"no verdict on {first_few(untested)}")


class _Judge:
    def __init__(self, launches: Sequence[FleetLaunch], standards: Standards) -> None:
        self.evidence = FleetEvidence(launches, standards)
        self._standards = standards
        self._busy = {
            h: each.reason for each in launches if each.ending == "busy" for h in each.hosts
        }
        self._bad = self.evidence.bad_alone | self.evidence.blamed

    def host(self, host: str) -> HostVerdict:
        alone, partners = self.evidence.alone.get(host), self.evidence.partners[host]
        status, evidence, reading = self._rule(host, alone, partners)
        alone_busbw = alone.busbw if alone else None
        pair_busbw = max((r.busbw for r in partners.values() if r.busbw), default=None)
        if status == "good" and self.evidence.pair_busbw and not pair_busbw:
            status, evidence = "untested", "none of its pairs gave a figure for its speed"
        elif status == "good" and self._judges_speed_alone(partners) and not alone_busbw:
            status, evidence = "untested", "it gave no figure for its speed alone"
        return HostVerdict(
            host=host,
            status=status,
            reason=evidence,
            alone_busbw=alone_busbw,
            pair_busbw=pair_busbw,
            job=reading.witness.job if reading else None,
        )

    def links(self) -> Iterator[LinkVerdict]:
        for pair, link in self.evidence.links.items():
            if link.fault and self.evidence.good.issuperset(pair) and not _wrong_once(link):
                tried = counted(len(link.launches), "launch", "launches")
                evidence = f"{self._show(link)} ({tried}), though each is good with others"
                job = link.witness.job
                yield LinkVerdict(hosts=pair, status=link.fault, reason=evidence, job=job)

    def all_good(self, hosts: int) -> str:
        evidence, standards = self.evidence, self._standards
        summary = "the host is good" if hosts == 1 else f"all {hosts:,} hosts are good"
        if not evidence.links:
            return f"{summary} alone; no pair was measured"
        if len(evidence.links) == 1 and not standards.floor:
            return f"{summary}, but one pair has no other to match its speed; give a --floor"
        if evidence.pair_busbw is None:
            return f"{summary}; speed was not judged"
        return f"{summary}; a typical pair reaches {format_busbw(evidence.pair_busbw)} GB/s"

    def _judges_speed_alone(self, partners: Mapping[str, Reading]) -> bool:
        """Whether a host needs a figure of its own, as the others have."""
        return bool(self.evidence.alone_busbw and (self._standards.floor_alone or not partners))

    def _rule(self, host: str, alone: Reading | None, partners: Mapping[str, Reading]) -> _Ruling:
        evidence = self.evidence
        if alone and alone.fault:
            return alone.fault, f"alone: {self._show(alone)}", alone
        if host in evidence.blamed:
            return self._blame(evidence.faults_with(host, evidence.good) or partners, "good ")
        open_faults = {p: r for p, r in partners.items() if r.fault and p not in self._bad}
        if host in evidence.good:
            open_faults = {
                p: r for p, r in open_faults.items() if _wrong_once(r) and p in evidence.good
            }
            if not open_faults:
                sound = [partner for partner, reading in partners.items() if not reading.fault]
                return "good", f"good with {first_few(sound)}", None
        if open_faults:
            return self._doubt(host, open_faults)
        if partners:
            return "untested", f"it met only bad hosts: {first_few(partners)}", None
        if alone and not evidence.links and host not in self._busy:
            return "good", "good alone; it had no partner", None
        return (
            "untested",
            self._busy.get(host) or f"it has no launch{' in a pair' if alone else ''}",
            None,
        )

    def _doubt(self, host: str, faults: Mapping[str, Reading]) -> _Ruling:
        good = self.evidence.good
        if not good and len(faults) >= WITNESSES and {r.fault for r in faults.values()} == {"slow"}:
            return self._blame(faults, "")  # the whole fleet is below its floor
        partner = next((partner for partner in faults if partner in good), next(iter(faults)))
        other = "the link" if partner in good and host not in good else f"{partner}, the link"
        return (
            "unclear",
            f"with {partner}: {self._show(faults[partner])}; "
            f"the data cannot tell whether {other} or {host} is at fault",
            faults[partner],
        )

    def _blame(self, partners: Mapping[str, Reading], kind: str) -> _Ruling:
        faults = {partner: reading for partner, reading in partners.items() if reading.fault}
        worst = min(faults.values(), key=lambda r: (r.fault != "wrong_values", r.fault == "slow"))
        assert worst.fault
        return worst.fault, f"with {kind}partners {first_few(faults)}: {self._show(worst)}", worst

    def _show(self, reading: Reading) -> str:
        witness, standards = reading.witness, self._standards
        if reading.fault != "slow" or reading.busbw is None:
            return witness.reason or witness.ending
        typical, floor = self.evidence.pair_busbw, standards.floor
        if len(witness.hosts) == 1:
            typical, floor = self.evidence.alone_busbw, standards.floor_alone
        if typical and reading.busbw < typical * (1 - standards.tolerance):
            shortfall = format_percent(1 - reading.busbw / typical)
            below = f"{shortfall} below the fleet's {format_busbw(typical)}"
        else:
            below = f"below the floor of {floor:g}"
        return f"{format_busbw(reading.busbw)} GB/s, {below}"


def _wrong_once(link: Reading) -> bool:
    """Whether just one launch had wrong values, which a host explains as well as the link."""
    return sum(launch.ending == "wrong_values" for launch in link.launches) == 1


def _summary(verdicts: Sequence[HostVerdict], links: Sequence[LinkVerdict]) -> str:
    def names(status: HostStatus) -> list[str]:
        return [verdict.host for verdict in verdicts if verdict.status == status]

    parts = []
    if bad := [f"{v.host} ({v.status.replace('_', ' ')})" for v in verdicts if v.is_bad]:
        parts.append(f"{len(bad):,} of {counted(len(verdicts), 'host')} bad: {first_few(bad)}")
    if links:
        parts.append(f"{counted(len(links), 'bad link')}: {first_few(link.name for link in links)}")
    if unclear := names("unclear"):
        parts.append(f"a fault that the data cannot place, around {first_few(unclear)}")
    if untested := names("untested"):
        parts.append(f"not tested: {first_few(untested)}")
    return "; ".join(parts)
