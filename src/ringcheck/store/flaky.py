"""Tests that sometimes pass and sometimes do not, over the stored runs."""

from collections import defaultdict
from itertools import groupby

from msgspec import Struct

from ringcheck.model.run.cases import FAILING, PASSING, Status
from ringcheck.model.run.events import RunInfo
from ringcheck.model.store.history import FlakyTest
from ringcheck.store.history import HISTORY
from ringcheck.store.runs import NoSuchRun, read_document, run_number


class _Case(Struct, gc=False):
    id: str
    suite: str
    status: Status


class _Tested(Struct):
    run: RunInfo
    cases: list[_Case]


def find_flaky_tests(last: int) -> list[FlakyTest]:
    """Those that passed only on a retry, or failed, passed and failed again on one GPU model.

    A test that broke and was mended is not flaky. The least reliable comes first.
    """
    with HISTORY.reading() as database:
        runs = database.execute(
            "SELECT id FROM runs WHERE command != 'bench' "
            "ORDER BY started DESC, number DESC LIMIT ?",
            (last,),
        ).fetchall()
    statuses: dict[tuple[str, str, str], list[Status]] = defaultdict(list)
    last_trouble = {}
    for (run,) in reversed(runs):
        try:
            with HISTORY.reading() as database:  # one at a time, so that writers get their turn
                tested = read_document(database, run_number(database, run), _Tested)
        except NoSuchRun:  # pruned since
            continue
        models = sorted({gpu.name or "unknown GPU" for gpu in tested.run.machine.gpus})
        hardware = ", ".join(models) or "no GPU"
        for case in tested.cases:
            if case.status in PASSING or case.status in FAILING:
                statuses[case.suite, case.id, hardware].append(case.status)
            if case.status == "flaky" or case.status in FAILING:
                last_trouble[case.suite, case.id, hardware] = run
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


def count_test_runs(last: int) -> int:
    """How many runs `find_flaky_tests` has to go by."""
    with HISTORY.reading() as database:
        (count,) = database.execute("SELECT count(*) FROM runs WHERE command != 'bench'").fetchone()
    return min(int(count), last)


def _is_flaky(statuses: list[Status]) -> bool:
    spells_of_failure = sum(failing for failing, _ in groupby(statuses, FAILING.__contains__))
    return spells_of_failure > 1 or "flaky" in statuses
