"""Compares the tests of two sides, and says the outcome as the events of a run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from ringcheck.analysis.changes import kind_of_change
from ringcheck.model.errors import UsageError
from ringcheck.model.explain.explained import ExplainedFile
from ringcheck.model.run import events
from ringcheck.model.run.cases import FAILING, FAILING_THE_RUN, PASSING, Case
from ringcheck.model.run.changes import TEST_COMMANDS, RunRef, TestChange, TestChanges, TestKey
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import counted, first_few
from ringcheck.results.merge import shard_findings
from ringcheck.results.read import StoredRun
from ringcheck.results.sides import SideSources

# A JUnit file's findings restate its failed cases, apart from these on what it lacks.
_RESTATING = ("test_failed", "test_not_run")
_OF_GAPS = ("unreadable_file", "missing_shard")


@dataclass
class TestSide:
    """The tests of one side. A test that is there several times has its worst result."""

    names: Sequence[str]
    runs: list[StoredRun] = field(default_factory=list)
    tests: dict[TestKey, tuple[Case, RunRef]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)  # those that deny a pass by themselves

    def add_run(self, run: StoredRun) -> None:
        result, info = run.result, run.result.run
        self.runs.append(run)
        self._add(result.cases, RunRef(run=run.name, command=info.command, commit=info.commit))
        self._keep(result.findings, result.cases)
        if result.verdict == "interrupted":
            message = f"{run.name} did not run to its end: {result.reason}"
            self.findings.append(Finding.of("run_failed", message))
        elif result.refused:
            message = f"{run.name} was refused: {result.reason}"
            self.findings.append(Finding.of(NOTHING_TESTED, message))

    def add_file(self, file: ExplainedFile) -> None:
        self._add(file.cases, RunRef(run=file.path, command="report"))
        is_report = file.cases or file.kind == "junit"
        self._keep([f for f in file.findings if is_report or f.code in _OF_GAPS], file.cases)
        if not file.cases and (
            is_report or (file.path.endswith(".xml") and not file.is_recognised)
        ):
            self.findings.append(Finding.of(NOTHING_TESTED, f"{file.path} lists no test"))

    def _add(self, cases: Sequence[Case], run: RunRef) -> None:
        for case in cases:
            other = self.tests.get(key := (case.suite, case.id))
            if other is None or _badness(case) > _badness(other[0]):
                self.tests[key] = case, run

    def _keep(self, findings: Sequence[Finding], cases: Sequence[Case]) -> None:
        failed = any(case.status in FAILING_THE_RUN for case in cases)
        if failed and any(finding.code in _RESTATING for finding in findings):
            findings = [finding for finding in findings if finding.code in _OF_GAPS]
        self.findings += (f for f in findings if f.severity == "error" or f.code == NOTHING_TESTED)


def holds_only_tests(sources: SideSources) -> bool:
    found = [each.result if isinstance(each, StoredRun) else each for each in sources.found]
    commands = {each.result.run.command for each in sources.found if isinstance(each, StoredRun)}
    measures = sources.variants or "bench" in commands or any(each.benchmarks for each in found)
    return not measures and bool(commands & TEST_COMMANDS or any(each.cases for each in found))


def gather_tests(sources: SideSources) -> TestSide:
    side = TestSide(sources.texts)
    for each in sources.found:
        if isinstance(each, StoredRun):
            side.add_run(each)
        else:
            side.add_file(each)
    if not (side.runs or side.tests or side.findings):
        raise UsageError(
            f"the {sources.name} has no tests in {', '.join(sources.texts)}; "
            "give run directories or JUnit files"
        )
    return side


def compare_tests(baseline: TestSide, candidate: TestSide) -> list[events.Event]:
    """The candidate's cases, with its old failures as known ones, and what has changed."""
    changes = list(_changes(baseline, candidate))
    old = {change.key for change in changes if change.kind == "old_failure"}
    cases = [
        replace(case, job=None, status="known_failure" if key in old else case.status)
        for key, (case, _) in candidate.tests.items()
    ]
    findings = dict.fromkeys([*candidate.findings, *_gaps(baseline, candidate)])
    compared = TestChanges(baseline=first_few(baseline.names), tests=tuple(changes))
    return [
        *(events.CaseEnded(case=case) for case in cases),
        *(events.FindingMade(finding=finding) for finding in findings),
        events.TestsCompared(changes=compared),
    ]


def _changes(baseline: TestSide, candidate: TestSide) -> Iterator[TestChange]:
    for key in sorted(baseline.tests.keys() | candidate.tests.keys()):
        before, earlier = baseline.tests.get(key, (None, None))
        now, later = candidate.tests.get(key, (None, None))
        if kind := kind_of_change(before, now):
            passed = kind == "new_failure" and before and before.status in PASSING
            yield TestChange(
                suite=key[0],
                id=key[1],
                kind=kind,
                before=before.status if before else None,
                now=now.status if now else None,
                seconds_before=before.seconds if before else None,
                seconds_now=now.seconds if now else None,
                last_pass=earlier if passed else None,
                first_failure={"new_failure": later, "old_failure": earlier}.get(kind),
            )


def _gaps(baseline: TestSide, candidate: TestSide) -> Iterator[Finding]:
    """Yields what the candidate lacks beyond single tests."""
    # One shard may be compared with the same shard.
    usual = set(shard_findings(baseline.runs))
    yield from (finding for finding in shard_findings(candidate.runs) if finding not in usual)
    before, now = _judged(baseline), _judged(candidate)
    if lost := sorted({suite for suite, _ in before} - {suite for suite, _ in now}):
        what = f"{counted(len(lost), 'suite')} of the baseline: {first_few(lost)}"
        yield Finding.of(NOTHING_TESTED, f"the candidate has no result of {what}")
    elif before.isdisjoint(now):
        yield Finding.of(NOTHING_TESTED, "no test has a result on both sides")
    elif 2 * len(before - now) > len(before):
        most = f"{len(before - now):,} of the baseline's {len(before):,} tests"
        yield Finding.of(NOTHING_TESTED, f"the candidate has no result of {most}")


def _judged(side: TestSide) -> set[TestKey]:
    judged = PASSING | FAILING | {"known_failure"}
    return {key for key, (case, _) in side.tests.items() if case.status in judged}


def _badness(case: Case) -> tuple[bool, bool, bool]:
    return case.status in FAILING, case.status == "not_run", case.status != "skipped"
