"""How long work will take, and how much of it one process should get."""

from collections.abc import Iterable, Sequence

from ringcheck.store.durations import Durations

_FIRST_GUESS = 1.0  # only compared with itself, until a test has ended
_LEAST_SECONDS = 1e-5
# The part of a worker's share that is kept back to even out the end, by what is known of it.
_RESERVE_IF_KNOWN = 0.05
_RESERVE_IF_NEW = 0.3
LEAST_BATCH = 0.5  # times the cost of a process; less work is not worth one


class Pace:
    """One suite's durations: those remembered, and those measured so far."""

    def __init__(self, remembered: Durations) -> None:
        self.known = remembered.tests
        self.measured = Durations()
        self._remembered_overhead = remembered.overhead
        self._guess = sum(self.known.values()) / len(self.known) if self.known else _FIRST_GUESS
        self._new_seconds, self._new_count = 0.0, 0

    @property
    def overhead(self) -> float | None:
        """What one more process costs."""
        measured = self.measured.overhead
        return self._remembered_overhead if measured is None else measured

    @property
    def guess(self) -> float:
        """For a test that has never run."""
        mean = self._new_seconds / self._new_count if self._new_count else self._guess
        return max(mean, _LEAST_SECONDS)

    def estimate(self, ids: Iterable[str]) -> float:
        guess = self.guess
        return sum(max(self.known.get(id, guess), _LEAST_SECONDS) for id in ids)

    def note_test(self, id: str, seconds: float) -> None:
        self.measured.tests[id] = seconds
        if id not in self.known:
            self._new_seconds += seconds
            self._new_count += 1

    def note_process(self, ids: Iterable[str], seconds: float, in_tests: float) -> None:
        """A process took `seconds`, of which `in_tests` lay between its first test and its last.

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


def batch_seconds(
    work: float, loads: Sequence[float], overhead: float | None, new_part: float
) -> float:
    """The work to give a free worker now.

    `work` is all that waits, `loads` is how long each worker stays busy (0 for the free ones), and
    `new_part` is the part of the work whose durations are guessed.
    """
    share = _level(work, sorted(loads))
    reserve = share * (_RESERVE_IF_KNOWN + new_part * (_RESERVE_IF_NEW - _RESERVE_IF_KNOWN))
    if overhead is None or reserve > overhead:  # the reserve costs one more process
        return share - reserve
    return max(share, overhead * LEAST_BATCH)


def _level(work: float, loads: Sequence[float]) -> float:
    """When all workers end if the work is poured over their ascending loads."""
    total = work
    for count, load in enumerate(loads, start=1):
        total += load
        if count == len(loads) or total / count <= loads[count]:
            return total / count
    return work
