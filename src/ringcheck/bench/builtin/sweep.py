"""Takes the connected ranks through the rows of one operation."""

from collections.abc import AsyncIterator, Callable, Sequence
from statistics import fmean

from ringcheck.bench.builtin.engine import Engine
from ringcheck.bench.matrix import Matrix
from ringcheck.model.bench.benchmarks import Measurement, RankTime, Row
from ringcheck.model.bench.collectives import COLLECTIVES
from ringcheck.model.bench.engine import Measure, Measured, Mismatch, Operation, Sample
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import counted, format_size, name_ranks
from ringcheck.process.clock import seconds_suspended

_COMBINE: dict[RankTime, Callable[[Sequence[float]], float]] = {
    "first": lambda times: times[0],
    "average": fmean,
    "fastest": min,
    "slowest": max,
}


async def sweep(
    engine: Engine, operation: Operation, sizes: Sequence[int], matrix: Matrix, ranks: int
) -> AsyncIterator[tuple[Row, Finding | None]]:
    """Yields each row, with what was wrong in it."""
    timing = matrix.timing
    bus_factor = COLLECTIVES[operation.collective].bus_factor(ranks)

    def measurement(size: int, samples: list[Sample]) -> Measurement:
        seconds = _COMBINE[timing.rank_time or "average"]([sample.seconds for sample in samples])
        wrong = sum(mismatch.wrong for sample in samples for mismatch in sample.mismatches)
        checked = all(sample.checked for sample in samples)
        return Measurement.from_time(size, seconds * 1e6, bus_factor, wrong if checked else None)

    for cycle in range(matrix.cycles):
        warmup_iters = 0 if cycle else timing.warmup_iters or 0
        for size in sizes:
            actual = operation.row_bytes(size, ranks)
            doing = f"{operation.id} at {format_size(actual)}"
            request = Measure(
                operation, size, warmup_iters, timing.iters or 1, timing.graph_launches or 0
            )
            replies = await _measure(engine, request, doing)
            placements = [r.out_of_place for r in replies], [r.in_place for r in replies]
            cells = (measurement(actual, samples) for samples in placements)
            row = Row(actual, operation.dtype, operation.op, cycle, *cells)
            yield row, _first_wrong(operation, actual, placements)


async def _measure(engine: Engine, request: Measure, doing: str) -> list[Measured]:
    """Measures again if the job was suspended meanwhile, unless that would lose a wrong value."""
    before = seconds_suspended()
    replies = await engine.ask(request, Measured, doing)
    wrong = any(reply.out_of_place.mismatches or reply.in_place.mismatches for reply in replies)
    if seconds_suspended() > before and not wrong:
        return await engine.ask(request, Measured, doing)
    return replies


def _first_wrong(
    operation: Operation, size: int, placements: Sequence[list[Sample]]
) -> Finding | None:
    for in_place, samples in zip((False, True), placements, strict=True):
        if mismatches := [mismatch for sample in samples for mismatch in sample.mismatches]:
            return _wrong_values(operation, size, in_place, mismatches)
    return None


def _wrong_values(
    operation: Operation, size: int, in_place: bool, mismatches: Sequence[Mismatch]
) -> Finding:
    """Describes the first call of an operation that gave wrong values."""
    first = mismatches[0]
    if first.index >= first.length:
        what = f"wrote past the end of its {counted(first.length, 'element')}"
    elif first.unwritten:
        what = f"left element {first.index:,} of {first.length:,} unwritten"
    else:
        what = (
            f"has {first.got} for {first.expected} in element {first.index:,} of {first.length:,}"
        )
    ranks = tuple(mismatch.rank for mismatch in mismatches)
    wrong = counted(sum(mismatch.wrong for mismatch in mismatches), "wrong value")
    return Finding.of(
        "wrong_values",
        f"{operation.id}, first at {format_size(size)} "
        f"{'in place' if in_place else 'out of place'}: {wrong} on {name_ranks(ranks)}; "
        f"rank {first.rank} {what}",
        ranks=ranks,
    )
