"""Reads the JUnit XML of gtest, Catch2, CTest and pytest, and CTest's own Test.xml."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from ringcheck.formats.numbers import figure
from ringcheck.formats.xml_tree import Element
from ringcheck.model.explain.lines import Block
from ringcheck.model.run.cases import FAILING, FAILING_THE_RUN, Case, Status

_MAX_OUTPUT = 20_000
_OWN_FAILURES: dict[str, Status] = {status: status for status in FAILING_THE_RUN}
_TEARDOWN = ("failed on teardown", "test teardown failure")
_CTEST_SKIP = re.compile(r"SKIP_|Disabled")
_CTEST_FAILURES: dict[str, Status] = {
    "Timeout": "timed_out",
    "SEGFAULT": "crashed",
    "ILLEGAL": "crashed",
    "NUMERICAL": "crashed",
    "Subprocess aborted": "crashed",
    "Subprocess killed": "crashed",
}


@dataclass(frozen=True)
class ReportedCase:
    case: Case
    line: int
    printed: tuple[Block, ...]  # all that a failed case printed, with its place in the report


@dataclass(frozen=True)
class CaseReport:
    cases: tuple[ReportedCase, ...]
    stated_failures: int  # by the suites' own counts, which may cover cases that are not listed


def read_junit(root: Element) -> CaseReport:
    """Takes the `testsuites`, `testsuite` or `Site` element."""
    cases: list[ReportedCase] = []
    failed: set[str] = set()
    for reported in _dashboard_cases(root) if root.tag == "Site" else _cases(root, ""):
        case = reported.case
        # pytest lists a failed case again if its teardown fails too. Other namesakes are cases.
        if not (case.id in failed and (case.reason or "").startswith(_TEARDOWN)):
            cases.append(reported)
        if case.status in FAILING:
            failed.add(case.id)
    counted = [root, *root.find_all("testsuite")]
    stated = [(each.integer("failures") or 0) + (each.integer("errors") or 0) for each in counted]
    return CaseReport(tuple(cases), max(stated[0], sum(stated[1:])))


def _cases(parent: Element, suite: str) -> Iterator[ReportedCase]:
    suite = parent.attributes.get("name", suite)
    for element in parent.find_all("testsuite", "testcase"):
        if element.tag == "testsuite":
            yield from _cases(element, suite)
        elif element.closed:  # one that is cut off may yet have had a failure
            name, group = (element.attributes.get(key, "") for key in ("name", "classname"))
            status, reason = _outcome(element)
            case = Case(
                id=name if group in ("", name) else f"{group}.{name}",
                suite=suite,
                status=status,
                seconds=figure(element.attributes.get("time")),
                reason=reason or None,
            )
            told = element.find_all("failure", "error", "system-out", "system-err")
            yield _reported(case, element, list(told))


def _outcome(element: Element) -> tuple[Status, str]:
    state = element.attributes.get("status")
    if failure := next(element.find_all("failure", "error"), None):
        message = _message(failure)
        stated = _OWN_FAILURES.get(failure.attributes.get("type", ""), "failed")
        return _CTEST_FAILURES.get(message, stated), message
    if skip := next(element.find_all("skipped"), None):
        message = _message(skip)
        if skip.attributes.get("type") in ("pytest.xfail", "known_failure"):
            return "known_failure", message
        # CTest calls a test skipped also when its executable or a fixture is missing.
        missed = state == "notrun" and message and not _CTEST_SKIP.match(message)
        return "not_run" if missed else "skipped", message
    if state in ("notrun", "disabled"):
        return "skipped", "disabled"
    if state in ("fail", "failed") or element.attributes.get("result") == "skipped":
        return "failed" if state in ("fail", "failed") else "skipped", ""
    if flake := next(element.find_all("flakyFailure", "flakyError"), None):
        return "flaky", _message(flake)
    return "passed", ""


def _message(element: Element) -> str:
    return (element.attributes.get("message") or element.text).strip()[:1000]


def _dashboard_cases(site: Element) -> Iterator[ReportedCase]:
    for test in site.find_all("Test"):
        state = test.attributes.get("Status")
        if state is None or not test.closed:
            continue
        measured = {
            each.attributes.get("name"): "".join(value.text for value in each.find_all("Value"))
            for each in test.find_all("NamedMeasurement")
        }
        reason = measured.get("Exit Code") or measured.get("Completion Status") or ""
        status: Status = _CTEST_FAILURES.get(reason, "failed")
        if state == "passed":
            status, reason = "passed", ""
        elif state == "notrun":
            reason = measured.get("Completion Status", reason)
            status = "skipped" if _CTEST_SKIP.match(reason) else "not_run"
        case = Case(
            id="".join(name.text for name in test.find_all("Name")),
            suite="ctest",
            status=status,
            seconds=figure(measured.get("Execution Time")),
            reason=reason or None,
        )
        values = [
            value for each in test.find_all("Measurement") for value in each.find_all("Value")
        ]
        yield _reported(case, test, [value for value in values if not value.attributes])


def _reported(case: Case, element: Element, told: list[Element]) -> ReportedCase:
    if case.status not in FAILING:
        return ReportedCase(case, element.line, ())
    printed = tuple(Block(each.text_line, each.text) for each in told if each.text_line)
    output = "\n".join(block.text.strip() for block in printed).strip()[-_MAX_OUTPUT:]
    return ReportedCase(replace(case, output=output or None), element.line, printed)
