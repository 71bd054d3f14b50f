"""Describes all cycles of all launches at one size. Cycles are correlated: this is no test."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean, median, pstdev, quantiles

from ringcheck.model.bench.benchmarks import Benchmark, Measurement, series_id


@dataclass(frozen=True)
class Spread:
    samples: int
    median_us: float
    p95_us: float
    variation: float | None  # the population's standard deviation over the mean
    median_busbw: float | None


def spreads(launches: Iterable[Benchmark]) -> dict[tuple[str, int], Spread]:
    """Of the out-of-place times, by series and size."""
    cells = defaultdict(list)
    for launch in launches:
        for row in launch.rows:
            if row.out_of_place and row.out_of_place.time_us:
                series = series_id(launch.collective or "unknown", row.dtype, row.op)
                cells[series, row.bytes].append(row.out_of_place)
    return {key: _spread(measured) for key, measured in cells.items()}


def _spread(cells: list[Measurement]) -> Spread:
    times = [cell.time_us for cell in cells if cell.time_us]
    bandwidths = [cell.busbw for cell in cells if cell.busbw is not None]
    several = len(times) > 1
    return Spread(
        samples=len(times),
        median_us=median(times),
        p95_us=quantiles(times, n=20, method="inclusive")[-1] if several else times[0],
        variation=pstdev(times) / fmean(times) if several else None,
        median_busbw=median(bandwidths) if bandwidths else None,
    )
