"""Findings on what a run of suites has not shown, though its tests may all have passed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from ringcheck.formats.profiles import KnownFailure
from ringcheck.library.inject.injection import Injection
from ringcheck.library.prove.proof import Proof
from ringcheck.model.run.cases import PASSING, Case
from ringcheck.model.run.findings import Evidence, Finding
from ringcheck.model.units import counted, name_ranks
from ringcheck.runner.job import Launch
from ringcheck.suites.batches.tally import Tally
from ringcheck.suites.frameworks.base import Framework
from ringcheck.suites.known_failures import KnownFailures
from ringcheck.suites.suite import Suite, Test


def unmatched_known_failures(listed: Mapping[Suite, Sequence[Test] | None]) -> Iterator[Finding]:
    """Yields a finding for each entry that means no test. None stands for unknown tests."""
    # By identity: the suites share the entries of --known-failures, but not a profile's.
    unmatched = {id(entry): entry for suite in listed for entry in suite.known_failures}
    for suite, tests in listed.items():
        meant: Iterable[KnownFailure] = suite.known_failures
        if meant and tests is not None and not any(test.hides_tests for test in tests):
            matching = KnownFailures(suite.known_failures).matching
            meant = (entry for test in tests for entry in matching(test.id))
        for entry in meant:
            unmatched.pop(id(entry), None)
    for entry in unmatched.values():
        yield Finding.of(
            "known_failure_unmatched", f"the known failure {entry.test} matches no test"
        )


def stale_patterns(frameworks: Iterable[Framework]) -> Iterator[Finding]:
    """A renamed test would otherwise drop out unseen, behind the patterns that still match."""
    for framework in frameworks:
        if patterns := framework.stale_patterns:
            finding = Finding.of("config_warning", f"no test matches {':'.join(patterns)}")
            yield finding.about(framework.suite.name)


def passes_by_exit_status(tallies: Iterable[Tally]) -> Iterator[Finding]:
    plain = (tally for tally in tallies if not tally.framework.reports_tests)
    if ids := [id for tally in plain for id, end in tally.statuses.items() if end in PASSING]:
        what = ids[0] if len(ids) == 1 else counted(len(ids), "program")
        yield Finding.of("exit_status_only", f"only the exit status shows that {what} passed")


def passes_without_library(
    injection: Injection, launches: Sequence[Launch], cases: Sequence[Case]
) -> list[Finding]:
    """Returns an error if no test passed on the library, or if a pass lacks a rank's report.

    Otherwise it returns a warning for each suite that passed without the library.
    """
    proofs = {launch.id: launch.proof for launch in launches if launch.proof}

    def faults(jobs: Iterable[int | None]) -> list[Finding]:
        proof = Proof()
        for job in jobs:
            proof.add(proofs.get(job or 0) or Proof())
        findings = proof.findings_for(injection, must_serve=True)
        return [finding for finding in findings if finding.severity == "error"]

    passed: dict[str, set[int | None]] = defaultdict(set)  # the jobs, by suite
    for case in cases:
        if case.status in PASSING:
            passed[case.suite].add(case.job)
    if not passed or faults(proofs):  # the runner reports those
        return []
    if lost := next(_lost_reports(injection, launches, cases), None):
        return [lost]
    if unproven := faults(set().union(*passed.values())):
        return [finding.about("in the tests that passed") for finding in unproven]
    return [
        replace(finding, severity="warning").about(suite)
        for suite, jobs in passed.items()
        for finding in faults(jobs)
    ]


def _lost_reports(
    injection: Injection, launches: Iterable[Launch], cases: Iterable[Case]
) -> Iterator[Finding]:
    """Another launch's report cannot stand in: the lost one might have named another library."""
    passed = {case.job: case.id for case in cases if case.status in PASSING}
    for launch in launches:
        # Of a test that is repeated, the case names only one of the launches.
        has_passes = launch.id in passed or launch.status == 0
        if has_passes and launch.proof and (ranks := sorted(launch.proof.unreported)):
            finding = Finding.of(
                "library_unused",
                f"no report came from {name_ranks(ranks)}, "
                f"so nothing shows that {injection.path} served the calls",
                advice="look for a host that lost its connection or its files, and run it again",
                ranks=ranks,
                evidence=Evidence(str(launch.log_path)),
            )
            yield finding.about(passed[launch.id]) if launch.id in passed else finding
