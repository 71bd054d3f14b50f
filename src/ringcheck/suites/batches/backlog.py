"""The tests that wait for a worker, and the batches that are cut from them."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from ringcheck.runner.slots import Lease, Needs, Slots
from ringcheck.suites.batches.pools import BalancedPool, OrderedPool, Pool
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
    seed: int
    watch: Watch | None = None  # once it has started

    def seconds_left(self) -> float:
        pace, watch = self.tally.pace, self.watch
        if watch is None:
            return pace.estimate(test.id for test in self.tests)
        current = pace.estimate([watch.running] if watch.running else [])
        return max(
            pace.estimate(watch.results.unsettled()) - min(watch.clock.elapsed(), current), 0
        )


class _Kind(NamedTuple):
    """What the tests of one pool have in common."""

    tally: Tally
    needs: Needs
    singly: bool
    # Known failures stay among themselves. In a shared process they could spoil the state of the
    # other tests, or be charged with a fault in the tear-down or the exit that belongs to all.
    excused: bool


class Backlog:
    def __init__(self, slots: Slots, seed: int, recorded: Recorded, one_batch: bool) -> None:
        self._slots, self._seed, self._one_batch = slots, seed, one_batch
        self._pools: dict[_Kind, Pool] = {}
        self._numbers: dict[Tally, int] = {}  # in the order of the suites
        self._recorded = recorded
        self._turns: dict[tuple[str, str], deque[int]] = defaultdict(deque)
        for number, (suite, ids) in enumerate(recorded):
            for id in ids:
                self._turns[suite, id].append(number)
        self._replays: dict[int, tuple[Tally, list[Test]]] = {}  # recorded batches, as they fill

    def offer(self, tally: Tally, tests: Iterable[Test], *, alone: bool = False) -> None:
        self._numbers.setdefault(tally, len(self._numbers))
        singly = alone or tally.suite.batch == "test" or not tally.framework.batches
        groups: dict[tuple[Needs, bool], list[Test]] = defaultdict(list)
        for test in tests:
            if self._turns and (turns := self._next_turns(tally, test)):
                self._replays.setdefault(turns.popleft(), (tally, []))[1].append(test)
            else:
                groups[test.needs, tally.excuses(test.id)].append(test)
        new_pool = OrderedPool if tally.suite.order == "declared" else BalancedPool
        for (needs, excused), members in groups.items():
            pool = self._pools.setdefault(
                _Kind(tally, needs, singly, excused), new_pool(tally.pace)
            )
            pool.add((self._place(tally, test.id), test.id) for test in members)

    def take(self, running: Sequence[Batch]) -> Batch | None:
        """Returns the next batch with its lease, or None while no work fits what is free."""
        if len(running) >= self._slots.workers:
            return None
        return self._take_recorded(running) or self._cut(running)

    def _next_turns(self, tally: Tally, test: Test) -> deque[int] | None:
        """A batch of several parts is on record under the name of any one of them."""
        suites = tally.suite.parts or (tally.suite,)
        turns = filter(None, (self._turns.get((suite.name, test.id)) for suite in suites))
        return min(turns, key=lambda numbers: numbers[0], default=None)

    def _take_recorded(self, running: Sequence[Batch]) -> Batch | None:
        for number in sorted(self._replays):
            tally, tests = self._replays[number]
            may_fill = len(tests) < len(self._recorded[number][1]) and running
            if not may_fill and (lease := self._slots.lease(tests[0].needs)):
                del self._replays[number]
                return self._batch(tally, [test.id for test in tests], lease)
        return None

    def _cut(self, running: Sequence[Batch]) -> Batch | None:
        for kind in sorted(self._pools, key=self._precedence):
            if lease := self._slots.lease(kind.needs):
                pool, tally = self._pools[kind], kind.tally
                if kind.singly:
                    ids = pool.take(0, 1)
                else:
                    ids = pool.take(self._share(kind, running), tally.max_batch)
                if not pool:
                    del self._pools[kind]
                return self._batch(tally, ids, lease)
        return None

    def _batch(self, tally: Tally, ids: list[str], lease: Lease) -> Batch:
        if len(ids) > 1:
            ids.sort(key=partial(self._place, tally))
        return Batch(tally, [tally.tests[id] for id in ids], lease, self._seed + tally.round)

    def _precedence(self, kind: _Kind) -> tuple[float, float]:
        """Suites in declared order start as they were given; others by the time that they need."""
        pool = self._pools[kind]
        if isinstance(pool, OrderedPool):
            return self._numbers[kind.tally], pool.first_place
        return math.inf, -max(pool.longest, pool.seconds / self._slots.capacity(kind.needs))

    def _share(self, kind: _Kind, running: Sequence[Batch]) -> float:
        width = self._slots.capacity(kind.needs)
        # With one worker, a second process could even nothing out.
        if self._one_batch or width == 1 or kind.tally.suite.batch == "suite":
            return math.inf
        rivals = list(self._pools)
        if width < self._slots.workers:  # short of GPUs, it competes only for those
            rivals = [other for other in rivals if other.needs.gpus]
            running = [batch for batch in running if batch.lease.gpus]
        busy = sorted(batch.seconds_left() for batch in running)[: width - 1]
        loads = [0.0] * (width - len(busy)) + busy
        pool, work = self._pools[kind], sum(self._pools[other].seconds for other in rivals)
        return kind.tally.pace.batch_seconds(pool.seconds, pool.new_seconds, work, loads)

    def _place(self, tally: Tally, id: str) -> int:
        """Returns a test's place. That in a shuffle depends only on the seed and its name."""
        if tally.suite.order == "declared":
            return tally.declared_places[id]
        return stable_hash(f"{self._seed + tally.round} {id}")
