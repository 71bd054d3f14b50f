"""Looks a run's failures up in the history: which are new, and when each last passed."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from msgspec.structs import replace

from ringcheck.model.run.cases import FAILING, PASSING, Case
from ringcheck.model.run.changes import BISECT_BRANCH, RunRef, TestChange, TestChanges, TestKey
from ringcheck.model.run.events import RunInfo
from ringcheck.store.series import steering_variables
from ringcheck.store.tested import Tested, TestedCase, profile_of, runs_with_tests

_MAX_RUNS = 100
_ALIKE = "command = :command AND (profile IS NULL OR profile = :profile) AND started <= :started"
_ON_ANOTHER_LIBRARY = ("wrong_library", "library_unused")


def date_failures(run: RunInfo, cases: Sequence[Case], branch: str | None) -> TestChanges | None:
    """Returns None without failures, or if no earlier run has any of their suites.

    The runs of `branch` count, or those of all branches if it has none.
    """
    failed = [case for case in cases if case.status in FAILING]
    if not failed or run.branch == BISECT_BRANCH:
        return None
    on_branch = _comparable_runs(run, "branch IS :branch", branch)
    if newest := next(on_branch, None):
        earlier: Iterable[Tested] = chain([newest], on_branch)
        baseline = "the earlier runs" + (f" on {branch}" if branch else "")
    else:
        earlier = _comparable_runs(run, "branch IS NOT :branch", BISECT_BRANCH)
        baseline = "the earlier runs of any branch"
    tests = _trace(failed, RunRef(run=run.id, command=run.command, commit=run.commit), earlier)
    return TestChanges(baseline=baseline, tests=tuple(tests)) if tests else None


def trace_failure(case: TestedCase, run: Tested, before: Iterable[Tested]) -> TestChange | None:
    """Dates one stored failure by the runs `before` it, which come newest first."""
    alike = (other for other in before if other.run.branch == run.run.branch)
    traced = _trace([case], run.ref, (each for each in alike if _is_comparable(each, run.run)))
    return next(iter(traced), None)


def _comparable_runs(run: RunInfo, on_branch: str, branch: str | None) -> Iterator[Tested]:
    found = runs_with_tests(
        _MAX_RUNS,
        f"{_ALIKE} AND {on_branch}",
        command=run.command,
        profile=run.profile,
        started=run.started.timestamp(),
        branch=branch,
    )
    return (tested for tested in found if _is_comparable(tested, run))


def _is_comparable(earlier: Tested, run: RunInfo) -> bool:
    def setup(run: RunInfo) -> object:
        return profile_of(run), run.gpu_models, steering_variables(run.environment)

    errors = (finding.code for finding in earlier.findings if finding.severity == "error")
    return setup(earlier.run) == setup(run) and not any(c in _ON_ANOTHER_LIBRARY for c in errors)


def _trace(
    failed: Sequence[Case | TestedCase], now: RunRef, earlier: Iterable[Tested]
) -> list[TestChange]:
    """Goes back until each test has passed. A run may hold any part of them, as a shard does."""
    found = {
        (case.suite, case.id): TestChange(
            suite=case.suite,
            id=case.id,
            kind="new_failure",
            before=None,
            now=case.status,
            seconds_now=case.seconds,
            first_failure=now,
        )
        for case in failed
    }
    pending: set[TestKey] = set(found)
    known_suites: set[str] = set()
    for tested in earlier:
        known_suites.update(case.suite for case in tested.cases)
        for case in tested.cases:
            if (key := (case.suite, case.id)) in pending:
                found[key] = _with_earlier(found[key], case, tested.ref)
                if case.status in PASSING:
                    pending.remove(key)
        # What that run found out spares the search, and outlasts the runs that it came from.
        for dated in tested.changes.tests if tested.changes else ():
            if dated.key in pending:
                ends = {"last_pass": dated.last_pass, "first_failure": dated.first_failure}
                found[dated.key] = replace(found[dated.key], **ends)
                pending.remove(dated.key)
        if not pending:
            break
    return [change for change in found.values() if change.suite in known_suites]


def _with_earlier(change: TestChange, case: TestedCase, run: RunRef) -> TestChange:
    if change.before is None:
        change = replace(change, before=case.status, seconds_before=case.seconds)
    if case.status in PASSING:
        return replace(change, last_pass=run)
    if case.status in FAILING or case.status == "known_failure":
        return replace(change, kind="old_failure", first_failure=run)
    return change
