"""How long work will take, and how much of it one process should get."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from ringcheck.model.run.findings import Finding
from ringcheck.runner.runner import Runner
from ringcheck.store.database import StoreError
from ringcheck.store.durations import Durations, load_durations, save_durations
from ringcheck.suites.suite import Suite

_FIRST_GUESS = 1.0  # only compared with itself, until a test has ended
_MIN_SECONDS = 1e-5
# The part of a worker's share that is kept back to even out the end, by what is known of it.
_RESERVE_IF_KNOWN = 0.05
_RESERVE_IF_NEW = 0.3
_MIN_BATCH = 0.5  # times the cost of a process; less work is not worth one


class Pace:
    """One suite's durations: those remembered, and those measured so far."""

    def __init__(self, remembered: Durations) -> None:
        self.known = remembered.tests
        self.measured = Durations()
        self._remembered_overhead = remembered.overhead
        self._guess = sum(self.known.values()) / len(self.known) if self.known else _FIRST_GUESS
        self._new_seconds, self._new_count = 0.0, 0

    @property
    def guess(self) -> float:
        """The seconds assumed for a test that has never run."""
        mean = self._new_seconds / self._new_count if self._new_count else self._guess
        return max(mean, _MIN_SECONDS)

    def estimate(self, ids: Iterable[str]) -> float:
        guess = self.guess
        return sum(max(self.known.get(id, guess), _MIN_SECONDS) for id in ids)

    def note_test(self, id: str, seconds: float) -> None:
        self.measured.tests[id] = seconds
        if id not in self.known:
            self._new_seconds += seconds
            self._new_count += 1

    def note_process(self, ids: Iterable[str], seconds: float, in_tests: float) -> None:
        """Notes that a process took `seconds`, `in_tests` of them from its first test to its last.

        What the framework spent around its tests, or rounded away, is shared among them.
        """
        tests = self.measured.tests
        timed = [id for id in ids if id in tests]
        extra = max(in_tests - sum(tests[id] for id in timed), 0) / max(len(timed), 1)
        for id in timed:
            tests[id] = round(tests[id] + extra, 6)
        seconds = max(seconds - in_tests, 0)
        before = self.measured.overhead
        self.measured.overhead = round(seconds if before is None else (before + seconds) / 2, 4)

    def batch_seconds(self, own: float, new: float, work: float, loads: Sequence[float]) -> float:
        """Returns the seconds of work to give a free worker now.

        Of all the `work` that waits, `own` can go into this batch, and `new` of that is guessed.
        `loads` says how long each worker stays busy, with 0 for the free ones.
        """
        share = _level(work, sorted(loads))
        reserve = share * (_RESERVE_IF_KNOWN + new / own * (_RESERVE_IF_NEW - _RESERVE_IF_KNOWN))
        overhead = self._overhead()
        if overhead is None or reserve > overhead:  # the reserve costs one more process
            share -= reserve
        # Memories may be stale, so only this run's measurements can leave a worker idle.
        if overhead is None or (self.measured.overhead is None and loads.count(0) > 1):
            return share
        least = overhead * _MIN_BATCH
        return math.inf if own - max(share, least) < least else max(share, least)

    def _overhead(self) -> float | None:
        """Returns what one more process costs."""
        measured = self.measured.overhead
        return self._remembered_overhead if measured is None else measured


class RememberedPaces:
    """Loads and saves the suites' durations. Trouble with that is worth only one warning."""

    def __init__(self, runner: Runner, suites: Sequence[Suite]) -> None:
        self._runner = runner
        self._keys = {suite: _key(suite) for suite in suites}
        self._warned = False
        stored: Mapping[str, Durations] = {}
        try:
            stored = load_durations(self._keys.values())
        except StoreError as error:
            self._warn(error)
        self.of_suite = {s: Pace(stored.get(key, Durations())) for s, key in self._keys.items()}

    def save(self) -> None:
        measured: dict[str, Durations] = {}
        for suite, pace in self.of_suite.items():
            if pace.measured.tests:  # two suites may be parts of one executable
                entry = measured.setdefault(self._keys[suite], Durations(pace.measured.overhead))
                entry.tests.update(pace.measured.tests)
        try:
            if measured:
                save_durations(measured)
        except StoreError as error:
            self._warn(error)

    def _warn(self, error: StoreError) -> None:
        if not self._warned:
            self._warned = True
            self._runner.report(
                Finding.of("durations_not_kept", f"test durations are not remembered: {error}")
            )


def _key(suite: Suite) -> str:
    ranks = f" on {suite.ranks}" if suite.team else ""
    wrapper = f" under {suite.wrapper[0]}" if suite.wrapper else ""
    return f"{suite.framework} {suite.path}{ranks}{wrapper}"


def _level(work: float, loads: Sequence[float]) -> float:
    """Returns when all workers end if the work is poured over their ascending loads."""
    totals = enumerate(accumulate(loads), start=1)
    return min(((work + total) / count for count, total in totals), default=work)
