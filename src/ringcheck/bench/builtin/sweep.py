"""Takes the connected ranks through the rows of one operation."""

import math
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean, median

from msgspec.structs import replace

from ringcheck.bench.builtin.engine import Engine
from ringcheck.bench.builtin.turns import Seat, Stage
from ringcheck.bench.matrix import Matrix
from ringcheck.model.bench.benchmarks import Measurement, RankTime, Row, Spread
from ringcheck.model.bench.engine import (
    CheckedCall,
    Core,
    Measure,
    Measured,
    Mismatch,
    Operation,
    Sample,
)
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import counted, format_size, name_ranks
from ringcheck.process.clock import seconds_suspended

_Burst = Sequence[Measured]  # the reply of each process

_COMBINE: dict[RankTime, Callable[[Sequence[float]], float]] = {
    "first": lambda times: times[0],
    "average": fmean,
    "fastest": min,
    "slowest": max,
}
_CALLS: dict[CheckedCall, str] = {
    "first": "the first call at this size",
    "timed": "a timed call",
    "last": "the call after the timed ones",
}


@dataclass(frozen=True)
class Sweep:
    engine: Engine
    matrix: Matrix
    ranks: int
    seat: Seat | None  # where other launches take turns with this one

    async def rows(
        self, operation: Operation, sizes: Sequence[int]
    ) -> AsyncIterator[tuple[Row, Finding | None]]:
        """Yields each row, with what was wrong in it."""
        timing, number = self.matrix.timing, self.matrix.operations().index(operation)
        for cycle, size in product(range(self.matrix.cycles), sizes):
            request = Measure(
                operation=operation,
                size=size,
                warmup_iters=0 if cycle else timing.warmup_iters or 0,
                iters=timing.iters or 1,
                graph_launches=timing.graph_launches or 0,
                root=timing.root,
                single_calls=self.matrix.single_calls,
                stays_awake=self.seat is None,
            )
            actual = operation.row_bytes(size, self.ranks)
            doing = f"{operation.id} at {format_size(actual)}"
            bursts = await self._bursts(request, doing, (number, cycle, size))
            row = Row(
                bytes=actual,
                dtype=operation.dtype,
                op=operation.op,
                cycle=cycle,
                out_of_place=self._measurement(operation, actual, bursts, in_place=False),
                in_place=self._measurement(operation, actual, bursts, in_place=True),
                spread=_spread(bursts[0], self.engine) if request.single_calls else None,
            )
            yield row, _first_wrong(operation, actual, bursts)

    async def _bursts(self, request: Measure, doing: str, stage: Stage) -> list[_Burst]:
        """Returns the replies to each burst of calls. The first and the last are checked."""
        if self.seat is None:
            return [await _measure(self.engine, request, doing)]
        bursts: list[_Burst] = []
        async for is_last in self.seat.take_turns(stage):
            if bursts:
                request = replace(request, checks=is_last, single_calls=0)
            bursts.append(await _measure(self.engine, request, doing, self.seat.turns.cores))
            self.seat.leave_cores([reply.core for reply in bursts[-1]])
            for in_place in (False, True):
                if samples := _samples(bursts[-1], in_place):
                    self.seat.note(in_place, self._seconds(samples))
        return bursts

    def _seconds(self, samples: Sequence[Sample]) -> float:
        combine = _COMBINE[self.matrix.timing.rank_time or "average"]
        return combine([sample.seconds for sample in samples])

    def _measurement(
        self, operation: Operation, size: int, bursts: Sequence[_Burst], *, in_place: bool
    ) -> Measurement | None:
        if not (first := _samples(bursts[0], in_place)):
            return None
        seconds = self.seat.typical_seconds(in_place) if self.seat else self._seconds(first)
        wrong = sum(mismatch.wrong for mismatch in _first_mismatches(bursts, in_place))
        checked = all(sample.checked for sample in first)
        bus_factor = operation.traits.bus_factor(self.ranks)
        return Measurement.from_time(size, seconds * 1e6, bus_factor, wrong if checked else None)


async def _measure(
    engine: Engine, request: Measure, doing: str, cores: Sequence[Core | None] = ()
) -> list[Measured]:
    """Measures again if the job was suspended meanwhile, unless that would lose a wrong value."""

    def on_its_core(process: int) -> Measure:
        is_alike = len(cores) == len(engine.group.processes)
        return replace(request, core=cores[process]) if is_alike else request

    before = seconds_suspended()
    replies = await engine.ask(on_its_core, Measured, doing)
    wrong = any(s and s.mismatches for r in replies for s in (r.out_of_place, r.in_place))
    if seconds_suspended() > before and not wrong:
        return await engine.ask(request, Measured, doing)
    return replies


def _spread(replies: Sequence[Measured], engine: Engine) -> Spread:
    times = sorted(1e6 * max(call) for call in zip(*(r.single_calls for r in replies), strict=True))
    slowest = max(range(len(replies)), key=lambda process: sum(replies[process].single_calls))
    return Spread(
        calls=len(times),
        median_us=median(times),
        p99_us=times[math.ceil(0.99 * len(times)) - 1],
        worst_us=times[-1],
        slowest_ranks=engine.group.ranks_of(slowest) if len(replies) > 1 else (),
    )


def _samples(burst: _Burst, in_place: bool) -> list[Sample]:
    found = (reply.in_place if in_place else reply.out_of_place for reply in burst)
    return [sample for sample in found if sample]


def _first_mismatches(bursts: Sequence[_Burst], in_place: bool) -> list[Mismatch]:
    """Returns those of the first burst that has any."""
    for burst in bursts:
        if found := [each for sample in _samples(burst, in_place) for each in sample.mismatches]:
            return found
    return []


def _first_wrong(operation: Operation, size: int, bursts: Sequence[_Burst]) -> Finding | None:
    for in_place in (False, True):
        if mismatches := _first_mismatches(bursts, in_place):
            return _wrong_values(operation, size, in_place, mismatches)
    return None


def _wrong_values(
    operation: Operation, size: int, in_place: bool, mismatches: Sequence[Mismatch]
) -> Finding:
    """Describes the first call of an operation that gave wrong values."""
    first = mismatches[0]
    ranks = tuple(mismatch.rank for mismatch in mismatches)
    wrong = counted(sum(mismatch.wrong for mismatch in mismatches), "wrong value")
    return Finding.of(
        "wrong_values",
        f"{operation.id}, first at {format_size(size)} "
        f"{'in place' if in_place else 'out of place'}: {wrong} on {name_ranks(ranks)}; "
        f"rank {first.rank} {_harm(first)}, in {_CALLS[first.call]}",
        ranks=ranks,
    )


def _harm(mismatch: Mismatch) -> str:
    element = f"element {mismatch.index:,} of {mismatch.length:,}"
    match mismatch.place:
        case "output" if mismatch.unwritten:
            return f"left {element} unwritten"
        case "output":
            return f"has {mismatch.got} for {mismatch.expected} in {element}"
        case "input":
            return f"changed its input from {mismatch.expected} to {mismatch.got} in {element}"
        case "after_output":
            return f"wrote past the end of its {counted(mismatch.length, 'element')}"
        case "after_input":
            return "wrote past the end of its input"
    return f"wrote before the start of its {mismatch.place.removeprefix('before_')}"
