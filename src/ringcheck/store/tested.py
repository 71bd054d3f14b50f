"""The stored runs that have tests, read with only the fields that their history needs."""

from collections.abc import Iterator

from msgspec import Struct

from ringcheck.model.run.cases import Status
from ringcheck.model.run.changes import RunRef, TestChanges
from ringcheck.model.run.events import RunInfo, profile_in
from ringcheck.model.run.findings import Finding
from ringcheck.store.history import HISTORY
from ringcheck.store.runs import NoSuchRun, read_document, run_number

# The cases of `compare` only repeat those of other runs.
HAS_TESTS = "command NOT IN ('bench', 'compare')"


class TestedCase(Struct, gc=False):
    id: str
    suite: str
    status: Status
    seconds: float | None = None
    reason: str | None = None


class Tested(Struct):
    run: RunInfo
    cases: list[TestedCase]
    findings: list[Finding]
    id: str = ""  # in the history, where it may have got a suffix
    changes: TestChanges | None = None

    @property
    def ref(self) -> RunRef:
        return RunRef(run=self.id, command=self.run.command, commit=self.run.commit)


def runs_with_tests(last: int, condition: str = "1", **values: object) -> Iterator[Tested]:
    """Yields the `last` runs that meet an SQL condition on the table `runs`, the newest first."""
    with HISTORY.reading() as database:
        ids = database.execute(
            f"SELECT id FROM runs WHERE {HAS_TESTS} AND ({condition}) "
            "ORDER BY started DESC, number DESC LIMIT :last",
            {"last": last, **values},
        ).fetchall()
    for (id,) in ids:
        try:
            with HISTORY.reading() as database:  # one at a time, so that writers get their turn
                tested = read_document(database, run_number(database, id), Tested)
        except NoSuchRun:  # pruned since
            continue
        tested.id = id
        yield tested


def count_test_runs(last: int) -> int:
    """How many runs `runs_with_tests` has to go by."""
    with HISTORY.reading() as database:
        (count,) = database.execute(f"SELECT count(*) FROM runs WHERE {HAS_TESTS}").fetchone()
    return min(int(count), last)


def profile_of(run: RunInfo) -> str | None:
    """Runs that were stored before the field existed have it only in their settings."""
    return run.profile or profile_in(run.settings)
