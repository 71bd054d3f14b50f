"""Turns what became of a suite's tests into cases: retries, repeats, known failures, order."""

import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from ringcheck.formats.profiles import KnownFailure
from ringcheck.model.run import events
from ringcheck.model.run.cases import FAILING, FAILING_THE_RUN, PASSING, Case, Status
from ringcheck.runner.runner import Runner
from ringcheck.suites.batches.pace import Pace
from ringcheck.suites.batches.repeats import Runs
from ringcheck.suites.following.watch import Results
from ringcheck.suites.frameworks.base import Framework
from ringcheck.suites.known_failures import KnownFailures
from ringcheck.suites.rerun import rerun_line
from ringcheck.suites.suite import GONE, Outcome, Test

# Each batch goes on record with all its tests. Where processes keep ending early, a batch gets only
# a few times the tests that one has been running, or the record would grow with their square.
_BATCH_PER_REACH = 3
_MIN_MAX_BATCH = 200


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
        self.retries = retries if self.suite.repeat == 1 else 0  # a retry would hide what is sought
        self.round = 0  # of repeats; each has a seed of its own
        self._runner = runner
        self._failed_cases: dict[str, Case] = {}
        self._serving = {id for test in tests for id in test.brings}  # fixtures
        self._runs: dict[str, Runs] = {}  # of the tests whose repeats are not over
        self._jobs: dict[str, int | None] = {}  # in which those ran last
        self._next_round: list[Test] = []
        self._unconcluded = 0  # tests that wait for a worker, or run
        self._concluded = self._early_ends = 0
        self._retried: Counter[str] = Counter()
        self._failures: dict[str, Outcome] = {}  # the last, of tests that get another try
        self._known = self._match_known_failures()
        self._order = TopologicalSorter(
            {test.id: filter(self.tests.__contains__, test.after) for test in tests}
        )

    def begin(self) -> list[Test]:
        """Records the plan, and returns the tests that can start at once."""
        planned: dict[str, list[str]] = defaultdict(list)
        for id in self.tests:
            planned[self.suite_of(id)].append(id)
        for suite, ids in (planned or {self.suite.name: []}).items():
            self._runner.emit(events.CasesPlanned(suite=suite, ids=tuple(ids)))
        with suppress(CycleError):  # the other tests still get their turn
            self._order.prepare()
        admitted = self._admit()
        self._unconcluded = len(admitted)
        return admitted

    @cached_property
    def declared_places(self) -> dict[str, int]:
        return {id: place for place, id in enumerate(self.tests)}

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """The tests that can run, by the fixture class or file that they belong to."""
        groups: dict[str, list[str]] = defaultdict(list)
        for id, test in self.tests.items():
            if test.outcome is None and (group := self.framework.group_of(id)):
                groups[group].append(id)
        return groups

    @property
    def max_batch(self) -> int:
        """The most tests to give one process."""
        if not self._early_ends:
            return sys.maxsize
        return max(_MIN_MAX_BATCH, _BATCH_PER_REACH * self._concluded // self._early_ends)

    def suite_of(self, id: str) -> str:
        return self.tests[id].suite or self.suite.name

    def is_retried(self, id: str) -> bool:
        return id in self._failures

    def take(self, id: str, outcome: Outcome, job: int | None) -> None:
        """Takes an outcome as soon as a process shows it."""
        if outcome.began and outcome.seconds is not None:
            self.pace.note_test(id, outcome.seconds)
        if self._repeats(id):
            self._jobs[id] = job
            failed_before = id in self._runs and self._runs[id].any_failed
            if failed_before or outcome.status not in FAILING:
                return
        self._record(id, outcome, job)

    def amend(
        self,
        id: str,
        *,
        aside: str | None = None,
        output: str | None = None,
        rerun: str | None = None,
    ) -> None:
        """Adds what was learnt later to the case of a test that failed."""
        if case := self._failed_cases.get(id):
            headline, newline, rest = (case.reason or case.status).partition("\n")
            self._failed_cases[id] = case = replace(
                case,
                reason=f"{headline} ({aside}){newline}{rest}" if aside else case.reason,
                output="\n".join(filter(None, (case.output, output))) or None,
                rerun=rerun or case.rerun,
            )
            self._runner.emit(events.CaseEnded(case=case))

    def _record(self, id: str, outcome: Outcome, job: int | None = None) -> None:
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
            suite=self.suite_of(id),
            status=status,
            seconds=outcome.seconds,
            reason=outcome.reason,
            output=outcome.output or None,
            rerun=self.rerun_line(id)
            if needs_a_look and self.tests[id].outcome is not GONE
            else None,
            job=job,
        )
        if needs_a_look:
            self._failed_cases[id] = case
        self._runner.emit(events.CaseEnded(case=case))

    def conclude(self, results: Results) -> tuple[list[Test], list[Test]]:
        """Returns the tests that may start after a batch, and those to try again, each alone."""
        ready = [self.tests[id] for id in results.unsettled()]
        alone: list[Test] = []
        self._concluded += len(results.outcomes)
        self._early_ends += bool(ready)
        for id, outcome in results.outcomes.items():
            if self._repeats(id):
                self._count_run(id, outcome)
            elif self.statuses[id] in FAILING and self._retried[id] < self.retries:
                self._retried[id] += 1
                self._failures[id] = outcome if outcome.status in FAILING else self._failures[id]
                (alone if outcome.began else ready).append(self.tests[id])
            else:
                self._order.done(id)
        ready += self._admit()
        self._unconcluded += len(ready) + len(alone) - len(results.tests)
        if self._next_round and not self._unconcluded:
            ready, self._next_round = self._next_round, []
            self._unconcluded = len(ready)
            self.round += 1
        return ready, alone

    def break_off(self) -> None:
        """Records how far the repeats have come."""
        for id, runs in self._runs.items():
            if runs.any_failed or self.statuses.get(id) not in FAILING:  # in the run just cut short
                self._record(id, runs.outcome(), runs.job)

    def end(self) -> None:
        """Accounts for the tests that never got their turn."""
        for id in [id for id in self.tests if id not in self.statuses]:
            self._record(id, Outcome("not_run", "it waits for a cycle of dependencies"))
        matched = dict.fromkeys(entry for entries in self._known.values() for entry in entries)
        self._runner.report(*(entry.expiry_finding() for entry in matched if entry.has_expired))

    def statuses_without_fixtures(self) -> dict[str, set[Status]]:
        """Returns them by suite. A set-up or clean-up that passes has only served other tests."""
        statuses: dict[str, set[Status]] = defaultdict(set)
        for id, status in self.statuses.items():
            if not (id in self._serving and status in PASSING):
                statuses[self.suite_of(id)].add(status)
        return statuses

    def excuses(self, id: str) -> bool:
        return self._known_failure(id) is not None

    def rerun_line(self, *ids: str, seed: int = 1) -> str:
        return rerun_line(self.framework, self._runner.injection, ids, seed)

    def _repeats(self, id: str) -> bool:
        return self.suite.repeat > 1 and id not in self._serving

    def _count_run(self, id: str, outcome: Outcome) -> None:
        runs = self._runs.setdefault(id, Runs(self.suite.repeat))
        runs.add(outcome, self._jobs.pop(id, None))
        if runs.are_over:
            del self._runs[id]
            self._record(id, runs.outcome(), runs.job)
            self._order.done(id)
        else:
            self._next_round.append(self.tests[id])

    def _admit(self) -> list[Test]:
        """Returns the freed tests that need a process. The others end here, and may free more."""
        admitted = []
        while freed := [self.tests[id] for id in self._order.get_ready()]:
            for test in freed:
                if outcome := test.outcome or self._failed_fixture(test):
                    self._record(test.id, outcome)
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
        entries = self._known.get(id)
        return (
            next((entry for entry in entries if not entry.has_expired), None) if entries else None
        )

    def _match_known_failures(self) -> dict[str, list[KnownFailure]]:
        matching = KnownFailures(self.suite.known_failures).matching
        return {id: entries for id in self.tests if (entries := matching(id))}


def _after_retry(failure: Outcome, outcome: Outcome, attempt: int) -> Outcome:
    """Returns the outcome of both tries. Only a pass undoes a failure; a skip does not."""
    if outcome.status not in PASSING:
        return failure
    reason = f"passed on attempt {attempt}; before that: {failure.reason or failure.status}"
    return Outcome("flaky", reason, outcome.seconds, failure.output)
