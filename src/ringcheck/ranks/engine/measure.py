"""Times a collective at one size as nccl-tests does, and checks its first and its timed calls."""

import gc
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, cycle, islice, repeat
from typing import NamedTuple

from ringcheck.model.bench import engine
from ringcheck.ranks.engine.arena import Arena, Window, size_of
from ringcheck.ranks.engine.backend import Backend, Work
from ringcheck.ranks.engine.calls import Call, CallList, Clock
from ringcheck.ranks.engine.cores import move_to, present_core
from ringcheck.ranks.engine.tracker import Tracker
from ringcheck.ranks.engine.trial import Trial

_Rounds = Sequence[list[Call]]  # the calls of one collective each, to be made in turn

_MAX_LISTED_CALLS = 10_000
_MAX_CHECKED_WINDOWS = 32
_PHASE_STEP = 7919


class _Burst(NamedTuple):
    """The calls at one size and in one placement, ready to be made again and again."""

    work: Work
    windows: Sequence[Window]
    rounds: _Rounds
    one: list[CallList]
    line_up: list[CallList] | None
    clock: Clock
    timed: list[CallList]


class Meter:
    def __init__(
        self, backend: Backend, ranks: int, tracker: Tracker, request: engine.Allocate
    ) -> None:
        tracker.mark("allocating buffers")
        self._backend, self._ranks, self._tracker = backend, ranks, tracker
        self._arena = Arena(backend, request)
        self._completion = backend.completion()
        self._barrier = CallList([*backend.barrier(), *self._completion])
        self._phase = 0
        self._bursts: dict[bool, _Burst] = {}  # the latest, by whether it is in place
        gc.freeze()  # keeps collections short

    def measure(self, request: engine.Measure) -> engine.Measured:
        operation = request.operation
        if request.core:
            move_to(request.core)
        apart = Work(operation, operation.shape(request.size, self._ranks), request.root, False)
        out_of_place = self._sample(apart, request, request.warmup_iters)
        single_calls = self._time_each(apart, request.single_calls)
        if apart.shape.uneven_blocks:  # which cannot be exchanged in place
            return engine.Measured(out_of_place, None, single_calls, present_core())
        in_place = self._sample(apart._replace(in_place=True), request, 0)
        return engine.Measured(out_of_place, in_place, single_calls, present_core())

    def _sample(self, work: Work, request: engine.Measure, warmup_iters: int) -> engine.Sample:
        backend, graphs = self._backend, request.graph_launches
        if not request.checks:  # to prepare small calls anew would take as long as to make them
            return engine.Sample(self._time(self._bursts[work.in_place], request)[0], checked=False)
        burst = self._bursts[work.in_place] = self._bind(work, request.iters)
        windows, rounds = burst.windows, burst.rounds
        checked = not (work.in_place and work.operation.collective in backend.in_place_undefined)
        found: dict[int, engine.Mismatch] = {}  # the first of each rank

        def verify(trials: Sequence[Trial], call: engine.CheckedCall) -> None:
            self._tracker.mark("checking values")
            for rank, trial in zip(backend.ranks, trials, strict=True):
                if checked and rank not in found and (mismatch := trial.verify(call)):
                    found[rank] = mismatch

        trials = self._prepare(work, windows[:1])
        self._run(burst.one)
        verify(trials, "first")
        self._run(self._lists(rounds, warmup_iters))
        seconds, trials = self._time(burst, request)
        if work.in_place and request.iters * max(graphs, 1) > len(windows):
            # The timed calls took each other's results for input, so one more call is checked.
            trials = self._prepare(work, windows[:1])
            with self._as_graph_if(graphs > 0, rounds[:1], 1) as last:
                self._run(self._lists(last, 1))
            verify(trials, "last")
        else:
            verify(trials, "timed")
        return engine.Sample(seconds, checked, tuple(found.values()))

    def _bind(self, work: Work, iters: int) -> _Burst:
        windows, clock = self._arena.windows(work, iters), Clock(2)
        rounds = [self._backend.bind(work, window) for window in windows]
        line_up = None if self._backend.has_own_barrier else self._line_up(work)
        one, timed = self._lists(rounds, 1), self._lists(rounds, iters, clock)
        return _Burst(work, windows, rounds, one, line_up, clock, timed)

    def _time(self, burst: _Burst, request: engine.Measure) -> tuple[float, list[Trial]]:
        """Returns the time of one call: of all calls back to back, up to the end of the last."""
        backend, graphs = self._backend, request.graph_launches
        work, windows, rounds, one, line_up, clock, timed = burst
        fits_spare = size_of(work) <= self._arena.spare_bytes
        is_lined_up = line_up and work.operation.traits.synchronises
        with self._as_graph_if(graphs > 0, rounds, request.iters) as replay:
            if graphs:
                timed = self._lists(replay, graphs, clock)
            if not (line_up and fits_spare):  # or else that is the call which warms this size
                self._run(one)
            trials = self._prepare(work, windows) if request.checks else []
            if line_up:
                self._run(line_up)
            if graphs or not is_lined_up:
                self._tracker.mark("waiting at a barrier")
                self._barrier.run(backend.while_waiting)
            self._run(timed)
        return clock.intervals()[0] / request.iters / max(graphs, 1), trials

    def _line_up(self, work: Work) -> list[CallList]:
        """Returns a call of the same collective, cut to fit where it harms no timed call's data."""
        if size_of(work) > self._arena.spare_bytes:
            work = work._replace(shape=work.operation.shape(self._arena.spare_bytes, self._ranks))
        return self._lists([self._backend.bind(work, self._arena.spare_window(work))], 1)

    def _time_each(self, work: Work, calls: int) -> tuple[float, ...]:
        """Returns the times of calls that each follow a barrier, and are each waited for."""
        backend, clock = self._backend, Clock(2 * calls)
        rounds = cycle(backend.bind(work, window) for window in self._arena.windows(work, calls))
        line_up = [*backend.barrier(), *self._completion]
        for number in range(calls):
            timed = [clock.read(2 * number), *next(rounds), *self._completion]
            self._run([CallList([*line_up, *timed, clock.read(2 * number + 1)])])
        return tuple(clock.intervals())

    def _prepare(self, work: Work, windows: Sequence[Window]) -> list[Trial]:
        self._tracker.mark("filling its buffers")
        self._phase += _PHASE_STEP
        trials = []
        for rank, (_, inspector), *own in zip(
            self._backend.ranks, self._arena.allocations, *windows, strict=True
        ):
            affordable = inspector.max_checked_bytes // max(size_of(work), 1)
            checked = max(min(affordable, _MAX_CHECKED_WINDOWS), 1)
            trials.append(Trial(work, rank, self._ranks, inspector, own, checked, self._phase))
            trials[-1].prepare()
        CallList(self._completion).run(self._backend.while_waiting)
        return trials

    def _lists(self, rounds: _Rounds, count: int, clock: Clock | None = None) -> list[CallList]:
        """Returns `count` rounds and the wait for them, as one list unless they are very many."""
        start, stop = ([clock.read(0)], [clock.read(1)]) if clock else ([], [])
        most = max(_MAX_LISTED_CALLS // sum(map(len, rounds)), 1) * len(rounds)
        full_lists, rest = divmod(count, most)
        end = [*_in_turn(rounds, rest), *self._completion, *stop]
        if not full_lists:
            return [CallList([*start, *end])]
        full = CallList(_in_turn(rounds, most))
        return [CallList(start), *repeat(full, full_lists), CallList(end)]

    def _run(self, lists: Iterable[CallList]) -> None:
        tracker = self._tracker
        tracker.mark("calling the library")
        waiting = tracker.step + 1

        def while_waiting() -> None:
            tracker.mark("waiting for its calls to complete", waiting)
            self._backend.while_waiting()

        for calls in lists:
            calls.run(while_waiting)
        tracker.mark("between calls", waiting + 1)

    @contextmanager
    def _as_graph_if(self, wanted: bool, rounds: _Rounds, count: int) -> Iterator[_Rounds]:
        """Gives the rounds as they are, or one that replays `count` of them."""
        if wanted:
            with self._backend.capture(_in_turn(rounds, count)) as replay:
                yield [replay]
        else:
            yield rounds


def _in_turn(rounds: _Rounds, count: int) -> list[Call]:
    return list(chain.from_iterable(islice(cycle(rounds), count)))
