"""Takes the stalls out of a baseline: a good run passed, but may have been held up at some size."""

import math

from msgspec.structs import replace

from ringcheck.analysis.samples import Sample, collect
from ringcheck.model.bench.benchmarks import Benchmark, Row
from ringcheck.model.bench.comparison import PLACEMENTS, CurveKey, Side

# How many times slower than the next slowest a stalled run is. Of two runs, either may be odd.
_MIN_FACTOR, _MIN_FACTOR_OF_TWO = 1.5, 3


def without_stalls(baseline: Side) -> tuple[Side, int]:
    """Returns the baseline, and how many times were left out of it."""
    stalls = {
        (launch, key, size)
        for key, sizes in collect(baseline.launches).items()
        for size, sample in sizes.items()
        if (launch := _stalled_launch(sample)) is not None
    }

    def cleaned(position: int, launch: Benchmark, row: Row) -> Row:
        curve = (launch.collective, row.dtype, row.op, launch.ranks)
        stalled = (p for p in PLACEMENTS if (position, CurveKey(*curve, p), row.bytes) in stalls)
        return replace(row, **dict.fromkeys(stalled))

    launches = tuple(
        replace(launch, rows=tuple(cleaned(position, launch, row) for row in launch.rows))
        for position, launch in enumerate(baseline.launches)
    )
    return replace(baseline, launches=launches), len(stalls)


def _stalled_launch(sample: Sample) -> int | None:
    times = sample.log_times
    *others, slowest = sorted(times, key=times.__getitem__)
    if not others:
        return None
    usual_range = times[others[-1]] - times[others[0]]
    least = math.log(_MIN_FACTOR if others[1:] else _MIN_FACTOR_OF_TWO)
    return slowest if times[slowest] - times[others[-1]] > max(least, 2 * usual_range) else None
