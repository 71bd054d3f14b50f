"""Follows one process through its batch, and charges each fault to the test that was running."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from ringcheck.model.launch.command import describe_exit
from ringcheck.model.run.cases import FAILING, Status
from ringcheck.process.clock import awake_time
from ringcheck.suites.following.output import Excerpt
from ringcheck.suites.suite import Outcome, Suite, Test, World

ExitRule = Callable[[int, Collection[Status]], bool]  # as `Framework.exits_with`


class Results:
    """The outcomes of a batch's tests. Other tests that a loose name selects get none."""

    def __init__(self, tests: Iterable[Test], on_outcome: Callable[[str, Outcome], None]) -> None:
        self.tests = {test.id: test for test in tests}
        self.outcomes: dict[str, Outcome] = {}
        self.ends: set[Status] = set()  # how any test ended, in the batch or not
        self._on_outcome = on_outcome

    def settle(self, id: str, outcome: Outcome) -> None:
        """Gives a test its outcome. Of several for one test, the first failure stands."""
        self.ends.add(outcome.status)
        earlier = self.outcomes.get(id)
        is_news = earlier is None or (outcome.status in FAILING and earlier.status not in FAILING)
        if is_news and id in self.tests:
            self.outcomes[id] = outcome
            self._on_outcome(id, outcome)

    def settle_all(self, ids: Iterable[str], status: Status, reason: str, output: str) -> None:
        """Settles tests by one cause outside them. Only the first carries its output."""
        outcome = Outcome(status, reason, output=output, began=False)
        for id in ids:
            self.settle(id, outcome)
            outcome = replace(outcome, output=None)

    def unsettled(self) -> list[str]:
        return [id for id in self.tests if id not in self.outcomes]


@dataclass
class Clock:
    """The time limit on the running test, or on the stretch between two tests."""

    limit: float
    since: float = field(default_factory=awake_time)  # when the last test began or ended
    first_start: float | None = None
    timed_out: bool = False
    changed: asyncio.Event = field(default_factory=asyncio.Event)  # wakes whoever supervises

    @property
    def deadline(self) -> float:
        return self.since + self.limit

    def elapsed(self) -> float:
        return round(awake_time() - self.since, 4)


@dataclass
class SyncState:
    """What it takes to keep a process in step with the other ranks of its launch."""

    foreseen: Outcome | None = None  # how the running test is bound to end
    held: bool = False  # the process waits for permission to go on
    world: World = field(default_factory=World)
    unloaded: dict[str, Outcome] = field(default_factory=dict)  # files that failed, or skipped


class Watch:
    """Knows where a process is in its batch, from what a framework's `Follower` reports."""

    def __init__(
        self, suite: Suite, tests: Iterable[Test], on_outcome: Callable[[str, Outcome], None]
    ) -> None:
        self.results = Results(tests, on_outcome)
        self.clock = Clock(suite.set_up_timeout)
        self.output = Excerpt()  # of the running test, or what came since the last one
        self.sync = SyncState()
        self.running: str | None = None
        self.inner_test: str | None = None  # where the running test is a program of many
        self.finished = False  # the framework has reported its own orderly end
        self.stopped = False  # by ringcheck; what follows our signal is not the tests' doing
        self._suite = suite
        self._preparing: Sequence[str] = ()

    def prepare(self, ids: Sequence[str]) -> None:
        """Notes that set-up which these tests share begins, so that a fault now is theirs."""
        if not self.stopped:
            self._preparing = ids

    def start(self, id: str) -> None:
        if self.stopped:
            return
        test = self.results.tests.get(id)
        self._preparing = ()
        self._turn_to(id, (test and test.timeout) or self._suite.timeout)
        self.clock.first_start = self.clock.first_start or self.clock.since
        self.clock.changed.set()

    def catch_up(self, id: str | None, since: float) -> None:
        """Moves on to a test, or to between two, leaving those that ended unseen unsettled."""
        self._turn_to(None, self._suite.set_up_timeout)
        if id is not None:
            self.start(id)
        self.clock.since = since

    def foresee(self, status: Status, reason: str | None) -> None:
        """Notes that the running test will not pass, though it may never get to its end."""
        if self.running is not None and not self.stopped:
            self.sync.foreseen = self.sync.foreseen or Outcome(status, reason)

    def end(self, status: Status, reason: str | None = None, seconds: float | None = None) -> None:
        """Settles the running test."""
        if self.running is None or self.stopped:
            return
        output = self.output.text() if status in FAILING else None
        seconds = self.clock.elapsed() if seconds is None else seconds
        self.results.settle(self.running, Outcome(status, reason, seconds, output))
        self._turn_to(None, self._suite.set_up_timeout)
        if self.finished:
            self.clock.changed.set()

    def close(self, status: int | None, exits_with: ExitRule) -> str | None:
        """Accounts for the end of the process. Returns a fault that no test can be charged with.

        At least one test is settled afterwards, so running the rest again makes progress.
        """
        results, clock, output = self.results, self.clock, self.output.text()
        fault: Status = "timed_out" if clock.timed_out else "crashed"
        if clock.timed_out:
            what = f"was stopped after {clock.limit:g} s"
        else:
            what = "was lost" if status is None else describe_exit(status)
        if self.running in results.tests:
            reason = f"the process {what} while this test ran"
            if clock.timed_out:
                reason = f"did not finish in {clock.limit:g} s"
            reason += f", in {self.inner_test}" if self.inner_test else ""
            seconds = min(clock.elapsed(), round(clock.limit, 4))
            results.settle(self.running, Outcome(fault, reason, seconds, output))
        elif prepared := [id for id in self._preparing if id not in results.outcomes]:
            results.settle_all(prepared, fault, f"the process {what} in set-up", output)
        elif not results.outcomes:
            results.settle_all(results.tests, *self._why_none_ran(fault, what), output)
        elif self.running is None and not self._is_explained(status, exits_with):
            return f"a process of {self._suite.name} {what} outside any test"
        return None

    def _is_explained(self, status: int | None, exits_with: ExitRule) -> bool:
        if self.clock.timed_out:
            return False
        if "crashed" in self.results.ends:  # the framework reported the signal, and died of it
            return True
        return self.finished and status is not None and exits_with(status, self.results.ends)

    def _why_none_ran(self, fault: Status, what: str) -> tuple[Status, str]:
        if self.finished and not self.clock.timed_out:
            return "not_run", f"it is listed, but the process {what} without running it"
        if self.running is None:
            return fault, f"the process {what} before any test began"
        return fault, f"the process {what} in {self.running}, which this test's name also selects"

    def _turn_to(self, id: str | None, limit: float) -> None:
        self.running, self.sync.foreseen = id, None
        self.clock.limit, self.clock.since = limit, awake_time()
        self.output.clear()
