"""Follows one process through its batch, and charges each fault to the test that was running."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from ringcheck.model.launch.command import describe_exit
from ringcheck.model.run.cases import FAILING, Status
from ringcheck.suites.output import Excerpt
from ringcheck.suites.suite import Outcome, Suite, Test, World


class Watch:
    """A follower reports to it. Other tests that a loose name selects get no result."""

    def __init__(
        self, suite: Suite, tests: Sequence[Test], on_outcome: Callable[[str, Outcome], None]
    ) -> None:
        self.tests = {test.id: test for test in tests}
        self.outcomes: dict[str, Outcome] = {}
        self.running: str | None = None
        self.finished = False  # the framework has reported its own orderly end
        self.orderly_statuses: Sequence[int] = (0,)  # how it exits where no test failed
        self.render: Callable[[str], str] = str  # turns output into text for people
        self.timed_out = False
        self.stopped = False  # by ringcheck; what follows our signal is not the tests' doing
        self.stirred = asyncio.Event()  # the deadline came nearer, or a lingering test ended
        self.since = time.monotonic()  # when the last test began or ended
        self.first_start: float | None = None
        # For keeping several ranks in step:
        self.omen: Outcome | None = None  # how the running test is bound to end
        self.held = False  # the process waits for leave to go on
        self.world = World()
        self.unloaded: dict[str, Outcome] = {}  # files that failed to load, or skipped themselves
        self._suite = suite
        self._on_outcome = on_outcome
        self._limit = suite.set_up_timeout
        self._output = Excerpt()  # since `since`
        self._preparing: Sequence[str] = ()
        self._strangers: set[Status] = set()  # how tests outside the batch ended

    @property
    def deadline(self) -> float:
        return self.since + self._limit

    def add_output(self, data: bytes) -> None:
        self._output.add(data)

    def raw_output(self) -> str:
        """What the running test has printed, or what came since the last one."""
        return self._output.text()

    def output(self) -> str:
        return self.render(self.raw_output())

    def prepare(self, ids: Sequence[str]) -> None:
        """Set-up that these tests share begins, so a fault now is theirs."""
        if not self.stopped:
            self._preparing = ids

    def start(self, id: str) -> None:
        if self.stopped:
            return
        test = self.tests.get(id)
        self._preparing = ()
        self._turn_to(id, (test and test.timeout) or self._suite.timeout)
        self.first_start = self.first_start or self.since
        self.stirred.set()

    def foresee(self, status: Status, reason: str | None) -> None:
        """The running test will not pass, though it may never get to its end."""
        if self.running is not None and not self.stopped:
            self.omen = self.omen or Outcome(status, reason)

    def end(
        self,
        status: Status,
        reason: str | None = None,
        seconds: float | None = None,
    ) -> None:
        """The running test has ended."""
        if self.running is None or self.stopped:
            return
        output = self.output() if status in FAILING else None
        seconds = round(time.monotonic() - self.since, 4) if seconds is None else seconds
        self.settle(self.running, Outcome(status, reason, seconds, output))
        self._turn_to(None, self._suite.set_up_timeout)
        if self.finished:
            self.stirred.set()

    def settle(self, id: str, outcome: Outcome) -> None:
        """Of several results for one test, the first failure stands."""
        earlier = self.outcomes.get(id)
        if id not in self.tests:
            self._strangers.add(outcome.status)
        elif earlier is None or (outcome.status in FAILING and earlier.status not in FAILING):
            self.outcomes[id] = outcome
            self._on_outcome(id, outcome)

    def settle_all(self, ids: Iterable[str], status: Status, reason: str, output: str) -> None:
        """One cause outside these tests decides them. The first carries its output."""
        outcome = Outcome(status, reason, output=output, began=False)
        for id in ids:
            self.settle(id, outcome)
            outcome = replace(outcome, output=None)

    def unsettled(self) -> list[str]:
        return [id for id in self.tests if id not in self.outcomes]

    def close(self, status: int | None, failure_statuses: Sequence[int]) -> str | None:
        """Accounts for the end of the process. Returns a fault that no test can be charged with.

        At least one test is settled afterwards, so running the rest again makes progress.
        """
        fault: Status = "timed_out" if self.timed_out else "crashed"
        if self.timed_out:
            what = f"was stopped after {self._limit:g} s"
        else:
            what = "was lost" if status is None else describe_exit(status)
        if self.running in self.tests:
            reason = f"the process {what} while this test ran"
            if self.timed_out:
                reason = f"did not finish in {self._limit:g} s"
            seconds = round(min(time.monotonic() - self.since, self._limit), 4)
            self.settle(self.running, Outcome(fault, reason, seconds, self.output()))
            return None
        if prepared := [id for id in self._preparing if id not in self.outcomes]:
            self.settle_all(prepared, fault, f"the process {what} in set-up", self.output())
            return None
        if not self.outcomes:
            self._charge_everyone(fault, what, orderly=self.finished and not self.timed_out)
            return None
        if self.running is not None or self._explains(status, failure_statuses):
            return None
        return f"a process of {self._suite.name} {what} outside any test"

    def _explains(self, status: int | None, failure_statuses: Sequence[int]) -> bool:
        statuses = self._strangers | {outcome.status for outcome in self.outcomes.values()}
        failed = bool(statuses & FAILING)
        if self.timed_out:
            return False
        if "crashed" in statuses:  # the framework caught the signal, reported it, and died of it
            return True
        expected = status in self.orderly_statuses or (failed and status in failure_statuses)
        return self.finished and expected

    def _charge_everyone(self, fault: Status, what: str, *, orderly: bool) -> None:
        if orderly:
            fault, reason = "not_run", f"it is listed, but the process {what} without running it"
        elif self.running is not None:
            reason = f"the process {what} in {self.running}, which this test's name also selects"
        else:
            reason = f"the process {what} before any test began"
        self.settle_all(self.tests, fault, reason, self.output())

    def _turn_to(self, id: str | None, limit: float) -> None:
        self.running, self._limit, self.since = id, limit, time.monotonic()
        self._output, self.omen = Excerpt(), None
