"""Turns what became of a suite's tests into cases: retries, known failures, order among tests."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from ringcheck.formats.profiles import KnownFailure
from ringcheck.model.launch.command import Command
from ringcheck.model.run import events
from ringcheck.model.run.cases import FAILING, FAILING_THE_RUN, PASSING, Case, Status
from ringcheck.runner.runner import Runner
from ringcheck.suites.batches.pace import Pace
from ringcheck.suites.frameworks.base import Framework
from ringcheck.suites.selection import glob
from ringcheck.suites.suite import GONE, Outcome, Test


class Tally:
    """The state of one suite during a run."""

    def __init__(
        self, runner: Runner, framework: Framework, tests: Sequence[Test], pace: Pace, retries: int
    ) -> None:
        self.framework = framework
        self.suite = framework.suite
        self.pace = pace
        self.tests = {test.id: test for test in tests}
        self.statuses: dict[str, Status] = {}
        self._runner = runner
        self._retries = retries
        self._retried: Counter[str] = Counter()
        self._failures: dict[str, Outcome] = {}  # the last, of tests that get another try
        self._known = [(glob(entry.test), entry) for entry in self.suite.known_failures]
        self._order = TopologicalSorter(
            {test.id: filter(self.tests.__contains__, test.after) for test in tests}
        )

    def begin(self) -> list[Test]:
        """Records the plan, and returns the tests that can start at once."""
        self._runner.emit(events.CasesPlanned(suite=self.suite.name, ids=tuple(self.tests)))
        with suppress(CycleError):  # the other tests still get their turn
            self._order.prepare()
        return self._admit()

    def record(self, id: str, outcome: Outcome, job: int | None = None) -> None:
        if outcome.began and outcome.seconds is not None:
            self.pace.note_test(id, outcome.seconds)
        if outcome.status in FAILING and (known := self._known_failure(id)):
            outcome = replace(outcome, status="known_failure", reason=known.reason)
        elif (failure := self._failures.get(id)) and outcome.status not in FAILING:
            outcome = _after_retry(failure, outcome, self._retried[id] + 1)
        elif outcome.status == "passed" and (known := self._known_failure(id)):
            outcome = replace(outcome, status="unexpected_pass", reason=known.reason)
        status = self.statuses[id] = outcome.status
        needs_a_look = status in FAILING_THE_RUN or status == "flaky"
        case = Case(
            id=id,
            suite=self.suite.name,
            status=status,
            seconds=outcome.seconds,
            reason=outcome.reason,
            output=outcome.output or None,
            rerun=self.rerun_line(id)
            if needs_a_look and self.tests[id].outcome is not GONE
            else None,
            job=job,
        )
        self._runner.emit(events.CaseEnded(case=case))

    def conclude(self, outcomes: dict[str, Outcome]) -> tuple[list[Test], list[Test]]:
        """Returns the tests that may start after a batch, and those to try again, each alone."""
        ready: list[Test] = []
        alone: list[Test] = []
        for id, outcome in outcomes.items():
            if self.statuses[id] in FAILING and self._retried[id] < self._retries:
                self._retried[id] += 1
                self._failures[id] = outcome if outcome.status in FAILING else self._failures[id]
                (alone if outcome.began else ready).append(self.tests[id])
            else:
                self._order.done(id)
        return ready + self._admit(), alone

    def end(self) -> None:
        """Accounts for the tests that never got their turn."""
        for id in [id for id in self.tests if id not in self.statuses]:
            self.record(id, Outcome("not_run", "it waits for a cycle of dependencies"))
        for entry in self.suite.known_failures:
            if entry.has_expired and any(map(glob(entry.test).match, self.tests)):
                self._runner.report(entry.expiry_finding())

    def statuses_without_fixtures(self) -> set[Status]:
        """A set-up or clean-up that passes has only served other tests."""
        serving = {id for test in self.tests.values() for id in test.brings}
        return {end for id, end in self.statuses.items() if not (id in serving and end in PASSING)}

    def excuses(self, id: str) -> bool:
        return self._known_failure(id) is not None

    def rerun_line(self, id: str) -> str:
        injection = self._runner.injection
        if self.suite.invocation:
            named = (f"--library={injection.path}",) if injection else ()
            return Command((*self.suite.invocation, *named, f"--filter={id}")).shell_line()
        command = self.framework.rerun(id)
        library = injection.by_hand() if injection else {}
        env = {**self.suite.env, **command.env, **library}
        return self.suite.shell_line(Command(command.argv, env, command.cwd))

    def _admit(self) -> list[Test]:
        """Returns the freed tests that need a process. The others end here, and may free more."""
        admitted = []
        while freed := [self.tests[id] for id in self._order.get_ready()]:
            for test in freed:
                if outcome := test.outcome or self._failed_fixture(test):
                    self.record(test.id, outcome)
                    self._order.done(test.id)
                else:
                    admitted.append(test)
        return admitted

    def _failed_fixture(self, test: Test) -> Outcome | None:
        for id in test.requires:
            if self.statuses.get(id, "passed") not in (*PASSING, "skipped"):
                return Outcome("not_run", f"its fixture's set-up {id} did not pass")
        return None

    def _known_failure(self, id: str) -> KnownFailure | None:
        current = (e for pattern, e in self._known if pattern.match(id) and not e.has_expired)
        return next(current, None) if self._known else None


def _after_retry(failure: Outcome, outcome: Outcome, attempt: int) -> Outcome:
    """Returns the outcome of both tries. Only a pass undoes a failure; a skip does not."""
    if outcome.status not in PASSING:
        return failure
    reason = f"passed on attempt {attempt}; before that: {failure.reason or failure.status}"
    return Outcome("flaky", reason, outcome.seconds, failure.output)
