"""How long work will take, and how much of it one process should get."""

from collections.abc import Iterable, Sequence

from ringcheck.store.durations import Durations

_FIRST_GUESS = 1.0  # only compared with itself, until a test has ended
_LEAST_SECONDS = 1e-5
# The part of a worker's share that is kept back to even out the end, by what is known of it.
_RESERVE_IF_KNOWN = 0.1
_RESERVE_IF_NEW = 0.35
_WORTHWHILE_RESERVE = 1.5  # times the cost of the extra process that runs it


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

    def note_overhead(self, seconds: float) -> None:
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
    if overhead is None or reserve > overhead * _WORTHWHILE_RESERVE:
        return share - reserve
    return max(share, overhead / 2)  # less is not worth a process


def _level(work: float, loads: Sequence[float]) -> float:
    """When all workers end if the work is poured over their ascending loads."""
    total = work
    for count, load in enumerate(loads, start=1):
        total += load
        if count == len(loads) or total / count <= loads[count]:
            return total / count
    return work
