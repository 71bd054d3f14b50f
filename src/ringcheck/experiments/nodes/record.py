"""Puts the verdicts on hosts and links into a run's record."""

from collections.abc import Sequence

from ringcheck.analysis.fleet_verdicts import fleet_findings, judge_fleet
from ringcheck.model.run import events
from ringcheck.model.run.cases import Case, Status
from ringcheck.model.run.fleet import (
    Fleet,
    FleetLaunch,
    HostStatus,
    HostVerdict,
    LinkVerdict,
    Standards,
)
from ringcheck.results.layout import EXCLUDE_FILE
from ringcheck.runner.runner import Runner

_STATUSES: dict[HostStatus, Status] = {
    "good": "passed",
    "untested": "skipped",
    "hangs": "timed_out",
}


def plan_hosts(runner: Runner, hosts: Sequence[str]) -> None:
    runner.directory.claim(EXCLUDE_FILE)
    runner.emit(events.CasesPlanned(suite="hosts", ids=tuple(hosts)))


def record_fleet(
    runner: Runner,
    hosts: Sequence[str],
    launches: Sequence[FleetLaunch],
    standards: Standards,
    measured: str,
) -> Fleet:
    """Judges the hosts, and records a case per host and bad link for JUnit readers to show."""
    fleet = judge_fleet(hosts, launches, standards, measured)
    verdicts: list[tuple[str, str, HostVerdict | LinkVerdict]] = [
        *(("hosts", verdict.host, verdict) for verdict in fleet.hosts),
        *(("links", link.name, link) for link in fleet.links),
    ]
    for suite, id, verdict in verdicts:
        status = _STATUSES.get(verdict.status, "failed")
        why = f"{verdict.status.replace('_', ' ')}: {verdict.reason}"
        reason = None if status == "passed" else why
        case = Case(id=id, suite=suite, status=status, reason=reason, job=verdict.job)
        runner.emit(events.CaseEnded(case=case))
    runner.report(*fleet_findings(fleet))
    runner.emit(events.FleetJudged(fleet=fleet))
    return fleet
