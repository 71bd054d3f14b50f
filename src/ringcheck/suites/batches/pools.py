"""Tests of one suite that need the same, so that any of them can share a process."""

from bisect import bisect_right, insort
from collections.abc import Iterable

from ringcheck.suites.batches.pace import Pace

Placed = tuple[int, str]  # a test's place in its suite's order, and its id


class BalancedPool:
    """Gives out the longest tests first, and fills a batch with shorter ones."""

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._known: list[tuple[float, int, str]] = []  # shortest first
        self._known_seconds = 0.0
        self._new: list[Placed] = []

    def __len__(self) -> int:
        return len(self._known) + len(self._new)

    def add(self, tests: Iterable[Placed]) -> None:
        known = self._pace.known
        # In order, so that each one goes to the end of its list.
        for _, place, id in sorted((known.get(id, 0), place, id) for place, id in tests):
            if id in known:
                seconds = self._pace.estimate([id])
                insort(self._known, (seconds, place, id))
                self._known_seconds += seconds
            else:
                insort(self._new, (place, id))

    @property
    def new_seconds(self) -> float:
        return len(self._new) * self._pace.guess

    @property
    def seconds(self) -> float:
        return self._known_seconds + self.new_seconds

    @property
    def longest(self) -> float:
        return max(self._known[-1][0] if self._known else 0, self._pace.guess * bool(self._new))

    def take(self, seconds: float, max_tests: int) -> list[str]:
        """Takes one test or more. New ones go early, since any of them may be the longest."""
        new, known, guess = self._new, self._known, self._pace.guess
        count = min(round(len(new) * min(seconds / self.seconds, 1)), max_tests) if new else 0
        if new and not count and self.longest == guess:
            count = 1
        taken = [new.pop()[1] for _ in range(count)]
        room = seconds - count * guess
        while known and len(taken) < max_tests:
            fitting = bisect_right(known, (room * 1.000001,)) if taken else len(known)
            if not fitting:
                break
            cost, _, id = known.pop(fitting - 1)
            taken.append(id)
            room -= cost
            self._known_seconds -= cost
        return taken


class OrderedPool:
    """Gives out runs of neighbours, from the first test on."""

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._tests: list[Placed] = []  # the last first
        self._known_seconds, self._new_count = 0.0, 0

    def __len__(self) -> int:
        return len(self._tests)

    def add(self, tests: Iterable[Placed]) -> None:
        for place, id in sorted(tests, reverse=True):
            insort(self._tests, (-place, id))
            self._count(id, 1)

    @property
    def new_seconds(self) -> float:
        return self._new_count * self._pace.guess

    @property
    def seconds(self) -> float:
        return self._known_seconds + self.new_seconds

    @property
    def first_place(self) -> int:
        return -self._tests[-1][0]

    def take(self, seconds: float, max_tests: int) -> list[str]:
        """Takes one test or more."""
        taken: list[str] = []
        while self._tests and len(taken) < max_tests:
            id = self._tests[-1][1]
            cost = self._pace.estimate([id])
            if taken and cost / 2 > seconds:
                break
            seconds -= cost
            taken.append(self._tests.pop()[1])
            self._count(id, -1)
        return taken

    def _count(self, id: str, sign: int) -> None:
        if id in self._pace.known:
            self._known_seconds += sign * self._pace.estimate([id])
        else:
            self._new_count += sign


Pool = BalancedPool | OrderedPool
