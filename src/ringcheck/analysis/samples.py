"""Boils launches down to one figure per launch and size: cycles within a launch are correlated."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean, median

from msgspec.structs import replace

from ringcheck.model.bench.benchmarks import Benchmark, Measurement
from ringcheck.model.bench.comparison import PLACEMENTS, CurveKey

_MIN_MODE_LAUNCHES, _MIN_MODE_GAP = 3, math.log(1.1)


@dataclass
class Sample:
    """One size of one curve."""

    log_times: dict[int, float] = field(default_factory=dict)  # by the launch's position
    bus_bytes: float | None = None  # bus bandwidth times time, which is the same in every launch

    @property
    def time_us(self) -> float:
        return math.exp(fmean(self.log_times.values()))

    @property
    def modes_us(self) -> tuple[float, float] | None:
        """The typical times of two groups of launches, if a clear gap lies between them."""
        times = sorted(self.log_times.values())
        for cut in range(_MIN_MODE_LAUNCHES, len(times) - _MIN_MODE_LAUNCHES + 1):
            fast, slow = times[:cut], times[cut:]
            widest = max(fast[-1] - fast[0], slow[-1] - slow[0])
            if slow[0] - fast[-1] > max(_MIN_MODE_GAP, 3 * widest):
                return math.exp(fmean(fast)), math.exp(fmean(slow))
        return None

    @property
    def busbw(self) -> float | None:
        return None if self.bus_bytes is None else self.bus_bytes / self.time_us


Samples = dict[CurveKey, dict[int, Sample]]


def collect(launches: Iterable[Benchmark]) -> Samples:
    samples: Samples = {}
    for position, launch in enumerate(launches):
        for (key, size), cells in _cycles(launch).items():
            sample = samples.setdefault(key, {}).setdefault(size, Sample())
            sample.log_times[position] = math.log(median(cell.time_us or 0 for cell in cells))
            if cells[0].busbw is not None:
                sample.bus_bytes = cells[0].busbw * (cells[0].time_us or 0)
    return samples


def _cycles(launch: Benchmark) -> dict[tuple[CurveKey, int], list[Measurement]]:
    cycles = defaultdict(list)
    for row in launch.rows:
        for placement, cell in zip(PLACEMENTS, (row.out_of_place, row.in_place), strict=True):
            if cell and cell.time_us is None and cell.algbw:  # OSU's bandwidth tables
                cell = replace(cell, time_us=row.bytes / cell.algbw / 1e3)
            # A row of 0 bytes times a call that does nothing.
            if row.bytes and cell and cell.time_us and 1e-6 < cell.time_us < 1e15:
                key = CurveKey(launch.collective, row.dtype, row.op, launch.ranks, placement)
                cycles[key, row.bytes].append(cell)
    return cycles
