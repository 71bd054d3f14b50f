"""junit.xml. A CI system that reads only this file must not see a pass where there was none."""

from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ringcheck.model.run.cases import Case, Status
from ringcheck.model.run.result import RunResult
from ringcheck.report.plain import plain

_ELEMENTS: dict[Status, str] = {
    "failed": "failure",
    "crashed": "failure",
    "timed_out": "failure",
    "not_run": "error",
    "skipped": "skipped",
    "known_failure": "skipped",
}


def render_junit(result: RunResult) -> bytes:
    cases = (*result.cases, *_cases_for_the_run(result))
    suites: dict[str, list[Case]] = {}
    for case in cases:
        suites.setdefault(case.suite, []).append(case)
    root = Element("testsuites", _totals(cases), name=f"ringcheck {result.run.command}")
    for name, members in suites.items():
        suite = SubElement(root, "testsuite", _totals(members), name=plain(name))
        suite.set("timestamp", f"{result.run.started:%Y-%m-%dT%H:%M:%S}")
        suite.set("hostname", plain(result.run.machine.hostname))
        suite.extend([_case_element(case) for case in members])
    indent(root)
    return b'<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(root, "unicode").encode() + b"\n"


def _cases_for_the_run(result: RunResult) -> list[Case]:
    """An extra case for a failure that no case carries, such as the wrong library."""
    carried = any(_ELEMENTS.get(case.status) in ("failure", "error") for case in result.cases)
    if result.verdict == "passed" or carried:
        return []
    status: Status = "skipped" if result.verdict == "no_verdict" else "failed"
    return [Case(id="verdict", suite="ringcheck", status=status, reason=result.reason)]


def _totals(cases: Sequence[Case]) -> dict[str, str]:
    counts = Counter(_ELEMENTS.get(case.status) for case in cases)
    return {
        "tests": str(len(cases)),
        "failures": str(counts["failure"]),
        "errors": str(counts["error"]),
        "skipped": str(counts["skipped"]),
        "time": f"{sum(case.seconds or 0 for case in cases):.3f}",
    }


def _case_element(case: Case) -> Element:
    element = Element("testcase", name=plain(case.id), classname=plain(case.suite))
    if case.seconds is not None:
        element.set("time", f"{case.seconds:.3f}")
    reason = plain(case.reason or case.status.replace("_", " "))
    if tag := _ELEMENTS.get(case.status):
        outcome = SubElement(element, tag, message=reason.partition("\n")[0])
        if tag != "skipped":
            outcome.set("type", case.status)
            outcome.text = reason + (f"\n\nRerun: {plain(case.rerun)}" if case.rerun else "")
    elif case.status == "flaky":
        SubElement(element, "flakyFailure", message=reason.partition("\n")[0], type=case.status)
    if case.output:
        SubElement(element, "system-out").text = plain(case.output)
    return element
