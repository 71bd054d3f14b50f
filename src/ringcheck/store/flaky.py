"""Tests that sometimes pass and sometimes do not, over the stored runs."""

from collections import defaultdict
from itertools import groupby

from ringcheck.model.run.cases import FAILING, PASSING, Status
from ringcheck.model.run.changes import BISECT_BRANCH
from ringcheck.model.store.history import FlakyTest
from ringcheck.store.tested import runs_with_tests


def find_flaky_tests(last: int) -> list[FlakyTest]:
    """Those that passed only on a retry, or failed, passed and failed again on one GPU model.

    A test that broke and was mended is not flaky. The least reliable comes first.
    """
    statuses: dict[tuple[str, str, str], list[Status]] = defaultdict(list)
    last_trouble: dict[tuple[str, str, str], str] = {}
    # A bisection goes back and forth over the commit that broke a test.
    for tested in runs_with_tests(last, "branch IS NOT :branch", branch=BISECT_BRANCH):
        hardware = tested.run.gpu_models
        for case in tested.cases:
            if case.status in PASSING or case.status in FAILING:
                statuses[case.suite, case.id, hardware].append(case.status)
            if case.status == "flaky" or case.status in FAILING:
                last_trouble.setdefault((case.suite, case.id, hardware), tested.id)
    found = [
        FlakyTest(
            suite=test[0],
            id=test[1],
            hardware=test[2],
            runs=len(statuses[test]),
            failed=sum(status in FAILING for status in statuses[test]),
            retried=statuses[test].count("flaky"),
            last_run=run,
        )
        for test, run in last_trouble.items()
        if _is_flaky(statuses[test])
    ]
    return sorted(found, key=lambda test: (-(test.failed + test.retried) / test.runs, test.id))


def _is_flaky(statuses: list[Status]) -> bool:
    spells_of_failure = sum(failing for failing, _ in groupby(statuses, FAILING.__contains__))
    return spells_of_failure > 1 or "flaky" in statuses
