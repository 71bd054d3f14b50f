"""How the tests of a run differ from those of earlier runs."""

from collections import Counter
from typing import Literal, get_args

from msgspec import Struct

from ringcheck.model.run.cases import Status

# In the order in which they are shown.
ChangeKind = Literal["new_failure", "old_failure", "vanished", "slower", "fixed"]
TestKey = tuple[str, str]  # suite and id

TEST_COMMANDS = frozenset({"test", "shmem", "torch"})
# Runs on this branch are steps of a bisection, which say nothing of any real branch's state.
BISECT_BRANCH = "bisect"

_NOUNS: dict[ChangeKind, tuple[str, str]] = {
    "new_failure": ("new failure", "new failures"),
    "old_failure": ("old failure", "old failures"),
    "slower": ("much slower", "much slower"),
}


class RunRef(Struct, frozen=True, kw_only=True):
    """A run, and the commit that it tested."""

    run: str  # its id, or the path under which it was compared
    command: str
    commit: str | None = None


class TestChange(Struct, frozen=True, kw_only=True):
    """One test whose result has changed, or that still fails."""

    suite: str
    id: str
    kind: ChangeKind
    before: Status | None  # None where the test did not exist
    now: Status | None
    seconds_before: float | None = None
    seconds_now: float | None = None
    # Of a failure, as far as they are known: the two ends of the range in which it began.
    last_pass: RunRef | None = None
    first_failure: RunRef | None = None

    @property
    def key(self) -> TestKey:
        return self.suite, self.id


class TestChanges(Struct, frozen=True, kw_only=True):
    """What `compare` found, or what the history knew of a run's failures."""

    baseline: str  # in words
    tests: tuple[TestChange, ...]

    def of_kind(self, kind: ChangeKind) -> list[TestChange]:
        return [test for test in self.tests if test.kind == kind]

    def new_failures(self) -> set[TestKey]:
        return {test.key for test in self.of_kind("new_failure")}

    @property
    def summary(self) -> str:
        """`2 new failures, 1 fixed`."""
        counts = Counter(test.kind for test in self.tests)
        parts = [
            f"{count:,} {_NOUNS.get(kind, (kind, kind))[count > 1]}"
            for kind in get_args(ChangeKind)
            if (count := counts[kind])
        ]
        return ", ".join(parts if counts["new_failure"] else ["no new failure", *parts])
