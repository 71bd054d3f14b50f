"""The tests that wait for a worker, and the batches that are cut from them."""

import math
from bisect import bisect_right, insort
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ringcheck.runner.slots import Lease, Needs, Slots
from ringcheck.suites.batches.tally import Tally
from ringcheck.suites.following.watch import Watch
from ringcheck.suites.selection import stable_hash
from ringcheck.suites.suite import Test

# The suite and the tests of each process of an earlier run, in the order of their start.
Recorded = Sequence[tuple[str, Sequence[str]]]


@dataclass(eq=False)
class Batch:
    tally: Tally
    tests: Sequence[Test]
    lease: Lease
    watch: Watch | None = None  # once it has started

    def seconds_left(self) -> float:
        pace, watch = self.tally.pace, self.watch
        if watch is None:
            return pace.estimate(test.id for test in self.tests)
        current = pace.estimate([watch.running] if watch.running else [])
        return max(
            pace.estimate(watch.results.unsettled()) - min(watch.clock.elapsed(), current), 0
        )


@dataclass
class _Pool:
    """Tests of one suite that need the same, so that any of them can share a process."""

    tally: Tally
    needs: Needs
    singly: bool
    # Known failures stay among themselves. In a shared process they could spoil the state of the
    # other tests, or be charged with a fault in the tear-down or the exit that belongs to all.
    excused: bool
    known: list[tuple[float, int, str]] = field(default_factory=list)  # shortest first
    known_seconds: float = 0
    new: list[tuple[int, str]] = field(default_factory=list)  # in the seed's order

    def add(self, id: str, place: int) -> None:
        if id in self.tally.pace.known:
            seconds = self.tally.pace.estimate([id])
            insort(self.known, (seconds, place, id))
            self.known_seconds += seconds
        else:
            insort(self.new, (place, id))

    @property
    def new_seconds(self) -> float:
        return len(self.new) * self.tally.pace.guess

    @property
    def seconds(self) -> float:
        return self.known_seconds + self.new_seconds

    @property
    def longest(self) -> float:
        return max(self.known[-1][0] if self.known else 0, self.tally.pace.guess * bool(self.new))

    def take(self, seconds: float) -> list[str]:
        """Takes one test or more. New ones go early, since any of them may be the longest."""
        count = round(len(self.new) * min(seconds / self.seconds, 1)) if self.new else 0
        if self.new and not count and self.longest == self.tally.pace.guess:
            count = 1
        taken = [self.new.pop()[1] for _ in range(count)]
        room = seconds - count * self.tally.pace.guess
        while self.known:
            fitting = bisect_right(self.known, (room * 1.000001,)) if taken else len(self.known)
            if not fitting:
                break
            cost, _, id = self.known.pop(fitting - 1)
            taken.append(id)
            room -= cost
            self.known_seconds -= cost
        return taken


class Backlog:
    def __init__(self, slots: Slots, seed: int, recorded: Recorded, one_batch: bool) -> None:
        self._slots, self._seed, self._one_batch = slots, seed, one_batch
        self._pools: dict[tuple[Tally, Needs, bool, bool], _Pool] = {}
        self._recorded = recorded
        self._turns: dict[tuple[str, str], deque[int]] = defaultdict(deque)
        for number, (suite, ids) in enumerate(recorded):
            for id in ids:
                self._turns[suite, id].append(number)
        self._replays: dict[int, tuple[Tally, list[Test]]] = {}  # recorded batches, as they fill

    def offer(self, tally: Tally, tests: Iterable[Test], *, alone: bool = False) -> None:
        singly = alone or not tally.framework.batches
        groups: dict[tuple[Needs, bool], list[Test]] = defaultdict(list)
        for test in tests:
            if turns := self._turns.get((tally.suite.name, test.id)):
                self._replays.setdefault(turns.popleft(), (tally, []))[1].append(test)
            else:
                groups[test.needs, tally.excuses(test.id)].append(test)
        for (needs, excused), members in groups.items():
            key = (tally, needs, singly, excused)
            pool = self._pools.setdefault(key, _Pool(*key))
            known = tally.pace.known
            # In order, so that each one goes to the end of its list.
            for _, place, id in sorted((known.get(t.id, 0), self._place(t), t.id) for t in members):
                pool.add(id, place)

    def take(self, running: Sequence[Batch]) -> Batch | None:
        """Returns the next batch with its lease, or None while no work fits what is free."""
        if len(running) >= self._slots.workers:
            return None
        return self._take_recorded(running) or self._cut(running)

    def _take_recorded(self, running: Sequence[Batch]) -> Batch | None:
        for number in sorted(self._replays):
            tally, tests = self._replays[number]
            may_fill = len(tests) < len(self._recorded[number][1]) and running
            if not may_fill and (lease := self._slots.lease(tests[0].needs)):
                del self._replays[number]
                return Batch(tally, sorted(tests, key=self._place), lease)
        return None

    def _cut(self, running: Sequence[Batch]) -> Batch | None:
        for key, pool in sorted(self._pools.items(), key=lambda item: -self._urgency(item[1])):
            if lease := self._slots.lease(pool.needs):
                ids = pool.take(0 if pool.singly else self._share(pool, running))
                if not (pool.known or pool.new):
                    del self._pools[key]
                tests = sorted((pool.tally.tests[id] for id in ids), key=self._place)
                return Batch(pool.tally, tests, lease)
        return None

    def _urgency(self, pool: _Pool) -> float:
        """Returns the least time in which the pool can be emptied."""
        return max(pool.longest, pool.seconds / self._slots.capacity(pool.needs))

    def _share(self, pool: _Pool, running: Sequence[Batch]) -> float:
        width = self._slots.capacity(pool.needs)
        if self._one_batch or width == 1:  # a second process could even nothing out
            return math.inf
        pools: Iterable[_Pool] = self._pools.values()
        if width < self._slots.workers:  # short of GPUs, it competes only for those
            pools = [other for other in pools if other.needs.gpus]
            running = [batch for batch in running if batch.lease.gpus]
        busy = sorted(batch.seconds_left() for batch in running)[: width - 1]
        loads = [0.0] * (width - len(busy)) + busy
        work = sum(other.seconds for other in pools)
        return pool.tally.pace.batch_seconds(pool.seconds, pool.new_seconds, work, loads)

    def _place(self, test: Test) -> int:
        """Returns a test's place in the shuffle, which depends only on the seed and its name."""
        return stable_hash(f"{self._seed} {test.id}")
