"""Adds up the runs of one test under `--repeat`."""

from collections import Counter

from msgspec.structs import replace

from ringcheck.model.run.cases import FAILING_THE_RUN, PASSING, Status
from ringcheck.model.units import counted
from ringcheck.suites.suite import Outcome


class Runs:
    def __init__(self, planned: int) -> None:
        self._planned = planned
        self._ends: Counter[Status] = Counter()
        self._telling: Outcome | None = None  # the first of the worst kind
        self.job: int | None = None  # of that run

    @property
    def any_failed(self) -> bool:
        return not FAILING_THE_RUN.isdisjoint(self._ends)

    @property
    def are_over(self) -> bool:
        """A hang would cost its whole limit each time, and a skip or a refusal only recurs."""
        ends = self._ends
        is_futile = "timed_out" in ends or "not_run" in ends or set(ends) == {"skipped"}
        return is_futile or ends.total() >= self._planned

    def add(self, outcome: Outcome, job: int | None) -> None:
        self._ends[outcome.status] += 1
        if self._telling is None or _weight(outcome.status) > _weight(self._telling.status):
            self._telling, self.job = outcome, job

    def outcome(self) -> Outcome:
        """Returns the outcome of all runs so far. It is a pass only once they are over."""
        telling, runs = self._telling, counted(self._ends.total(), "run")
        assert telling is not None
        if self.any_failed:
            failures = sum(self._ends[status] for status in FAILING_THE_RUN)
            why = f", first: {telling.reason}" if telling.reason else ""
            return replace(telling, reason=f"failed in {failures:,} of {runs}{why}")
        passes = sum(self._ends[status] for status in PASSING)
        count = f"passed in {passes:,} of {runs}"
        if not self.are_over:
            return Outcome("not_run", f"{count} before the run was interrupted", began=False)
        if telling.status != "passed":
            return telling
        return replace(telling, reason="; ".join(filter(None, (count, telling.reason))))


def _weight(status: Status) -> tuple[bool, bool, bool]:
    return status in FAILING_THE_RUN, status == "known_failure", status in PASSING
