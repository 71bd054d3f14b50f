"""What the failed cases of a test report show."""

from collections.abc import Iterator

from ringcheck.analysis.diagnosis import Diagnosis
from ringcheck.formats.junit import CaseReport
from ringcheck.model.run.cases import FAILING_THE_RUN
from ringcheck.model.run.findings import Evidence, Finding
from ringcheck.model.units import counted


def case_findings(report: CaseReport, path: str) -> Iterator[Finding]:
    failed = [each for each in report.cases if each.case.status in FAILING_THE_RUN]
    diagnosis = Diagnosis()
    for each in failed:
        for block in each.printed:
            diagnosis.feed_block(path, block)
    yield from diagnosis.findings()
    for each in failed:
        case = each.case
        reason = " ".join((case.reason or "").split())[:300]
        yield Finding.of(
            "test_not_run" if case.status == "not_run" else "test_failed",
            f"{case.id} {case.status.replace('not_', 'did not ').replace('_', ' ')}",
            evidence=Evidence(path, each.line, reason or None),
        )
    if report.stated_failures > 0 and not failed:
        message = f"the report counts {counted(report.stated_failures, 'failure')} and lists none"
        yield Finding.of("test_failed", message, evidence=Evidence(path))
