"""The results of single tests from run to run."""

from collections import defaultdict
from collections.abc import Callable

from ringcheck.model.errors import UsageError
from ringcheck.model.run.cases import FAILING
from ringcheck.model.run.changes import BISECT_BRANCH, TestKey
from ringcheck.model.store.history import TestResult, TestTimeline
from ringcheck.model.units import first_few
from ringcheck.store.failures import trace_failure
from ringcheck.store.tested import Tested, profile_of, runs_with_tests

_MAX_TESTS = 20


def find_timelines(
    name: str, matches: Callable[[str], object], last: int, branch: str | None
) -> list[TestTimeline]:
    """Of the test with this name, or else of those that it `matches`, in the `last` runs."""
    condition = "branch = :branch" if branch else "branch IS NOT :branch"
    exact: dict[TestKey, list[Tested]] = defaultdict(list)
    similar: dict[TestKey, list[Tested]] = defaultdict(list)
    for tested in runs_with_tests(last, condition, branch=branch or BISECT_BRANCH):
        for case in tested.cases:
            found = exact if case.id == name else similar if matches(case.id) else None
            key = case.suite, case.id
            if found is not None and (found is exact or key in found or len(found) <= _MAX_TESTS):
                found[key].append(Tested(tested.run, [case], tested.findings, tested.id))
    if not exact and len(similar) > _MAX_TESTS:
        some = first_few(sorted({id for _, id in similar})[:4])
        raise UsageError(f"{name!r} matches over {_MAX_TESTS} tests, like {some}; name one")
    return [_timeline(runs) for _, runs in sorted((exact or similar).items())]


def _timeline(runs: list[Tested]) -> TestTimeline:
    """Each of the `runs`, which come newest first, holds just that test."""
    newest, *before = runs
    [latest] = newest.cases
    results = [
        TestResult(
            run=tested.id,
            started=tested.run.started,
            commit=tested.run.commit,
            branch=tested.run.branch,
            profile=profile_of(tested.run),
            hardware=tested.run.gpu_models,
            status=case.status,
            seconds=case.seconds,
            reason=case.reason,
        )
        for tested in reversed(runs)
        for case in tested.cases
    ]
    failure = trace_failure(latest, newest, before) if latest.status in FAILING else None
    return TestTimeline(suite=latest.suite, id=latest.id, results=tuple(results), failure=failure)
