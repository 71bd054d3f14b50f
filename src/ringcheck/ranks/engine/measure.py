"""Times and checks a collective at one size, in the steps that nccl-tests takes."""

import gc
import time
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import chain, cycle, islice, repeat

from ringcheck.model.bench import engine
from ringcheck.model.bench.collectives import COLLECTIVES, Shape
from ringcheck.model.bench.dtypes import DTYPES
from ringcheck.ranks.engine.backend import Backend, Buffers, Call, Memory
from ringcheck.ranks.engine.check import GUARD_BYTES, Trial

_ALIGNMENT = 2 << 20  # of the second buffer, as if it were an allocation of its own
_MAX_WINDOWS = 1000
_MAX_LISTED_CALLS = 100_000
_PHASE_STEP = 7919


class Tracker:
    """How far the main thread has come, for the thread that tells ringcheck."""

    def __init__(self) -> None:
        self.step = 0
        self.doing = "starting"

    def mark(self, doing: str) -> None:
        self.step += 1
        self.doing = doing


class Meter:
    def __init__(self, backend: Backend, ranks: int, tracker: Tracker) -> None:
        self._backend = backend
        self._ranks = ranks
        self._tracker = tracker
        self._memories: Sequence[Memory] = ()
        self._capacity = 0
        self._second_buffer = 0
        self._phase = 0

    def allocate(self, size: int) -> None:
        self._tracker.mark("allocating buffers")
        self._capacity = size
        self._second_buffer = -(-(size + GUARD_BYTES) // _ALIGNMENT) * _ALIGNMENT
        self._memories = self._backend.allocate(2 * self._second_buffer)
        gc.freeze()  # keeps collections short

    def measure(self, request: engine.Measure) -> engine.Measured:
        shape = request.operation.shape(request.size, self._ranks)
        windows = self._windows(request.operation, shape, False, request.warmup_iters)
        self._run(_repeated(windows, request.warmup_iters))
        return engine.Measured(
            self._sample(request, shape, False), self._sample(request, shape, True)
        )

    def _sample(self, request: engine.Measure, shape: Shape, in_place: bool) -> engine.Sample:
        operation = request.operation
        windows = self._windows(operation, shape, in_place, request.iters)
        timed_calls = _repeated(windows, request.iters)
        trials = self._trials(operation, shape, in_place)

        self._tracker.mark("filling its buffers")
        for trial in trials:
            replace(trial, phase=trial.phase + 1).write_input()
        self._backend.wait()
        self._run(_repeated(windows, 1))  # in the timed loop's own way, which warms that too
        seconds = self._time(timed_calls, request)
        if in_place and operation.collective in self._backend.in_place_undefined:
            return engine.Sample(seconds, checked=False)

        self._tracker.mark("filling its buffers")
        for trial in trials:
            trial.prepare()
        self._backend.wait()
        with self._as_graph_if(request.graph_launches > 0, windows[0]) as calls:
            self._run(calls)
        self._tracker.mark("checking values")
        return engine.Sample(seconds, True, tuple(filter(None, (t.verify() for t in trials))))

    def _time(self, timed_calls: Iterable[Call], request: engine.Measure) -> float:
        """The time of one call: all calls back to back, up to the end of the last."""
        graphs = request.graph_launches
        with self._as_graph_if(graphs > 0, timed_calls) as calls:
            if graphs:
                calls = chain.from_iterable(repeat(calls, graphs))
            # Otherwise the call just made has lined the ranks up, with no other collective's help.
            if graphs or not COLLECTIVES[request.operation.collective].synchronises:
                self._tracker.mark("waiting at a barrier")
                self._backend.barrier()
            began = time.perf_counter()
            self._run(calls)
            return (time.perf_counter() - began) / request.iters / max(graphs, 1)

    def _run(self, calls: Iterable[Call]) -> None:
        self._tracker.mark("calling the library")
        self._backend.issue(calls)
        self._tracker.mark("waiting for its calls to complete")
        self._backend.wait()

    def _as_graph_if(
        self, wanted: bool, calls: Iterable[Call]
    ) -> AbstractContextManager[Iterable[Call]]:
        return self._backend.capture(calls) if wanted else nullcontext(calls)

    def _windows(
        self, operation: engine.Operation, shape: Shape, in_place: bool, iters: int
    ) -> list[list[Call]]:
        """The calls of each iteration, which works one buffer's length further on in memory."""
        span = shape.span * DTYPES[operation.dtype].itemsize
        fitting = self._capacity // span if span and self._backend.rotates_buffers else 1
        first = [self._buffers(operation, shape, rank, in_place) for rank in self._backend.ranks]
        return [
            self._backend.bind(
                operation,
                shape,
                [Buffers(b.input + shift, b.output + shift) for b in first],
                in_place,
            )
            for shift in (window * span for window in range(min(iters, fitting, _MAX_WINDOWS)))
        ]

    def _buffers(
        self, operation: engine.Operation, shape: Shape, rank: int, in_place: bool
    ) -> Buffers:
        base = self._second_buffer
        if not in_place:
            return Buffers(0, base)
        own_block = base + rank * shape.block * DTYPES[operation.dtype].itemsize
        from_start = operation.collective in self._backend.in_place_from_start
        return Buffers(
            input=own_block if shape.send < shape.receive else base,
            output=own_block if shape.receive < shape.send and not from_start else base,
        )

    def _trials(self, operation: engine.Operation, shape: Shape, in_place: bool) -> list[Trial]:
        self._phase += _PHASE_STEP
        base, itemsize = self._second_buffer, DTYPES[operation.dtype].itemsize
        guard = base + (shape.span if in_place else shape.receive) * itemsize
        trials = []
        for rank, memory in zip(self._backend.ranks, self._memories, strict=True):
            at = self._buffers(operation, shape, rank, in_place)
            trials.append(
                Trial(
                    operation,
                    shape,
                    rank,
                    self._ranks,
                    memory,
                    at.input,
                    at.output,
                    guard,
                    self._phase,
                )
            )
        return trials


def _repeated(windows: list[list[Call]], iters: int) -> Iterable[Call]:
    """Listed ahead where memory allows, which saves the timed loop up to 0.4 us per call."""
    calls = chain.from_iterable(islice(cycle(windows), iters))
    count = iters * len(windows[0]) if windows else 0
    return list(calls) if count <= _MAX_LISTED_CALLS else calls
