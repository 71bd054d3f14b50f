"""Launches with known times, and the files of an experiment."""

import csv
import random
from pathlib import Path

from ringcheck.model.bench.benchmarks import Benchmark, Measurement, Row

SIZES = tuple(1024 << power for power in range(8))


def launches(count, *, seed, slower=None, noise=0.005, sizes=SIZES, cycles=1, **fields):
    """`slower` has a factor for each size that has one."""
    generator = random.Random(seed)

    def launch():
        offset = {size: generator.gauss(1, noise) * (slower or {}).get(size, 1) for size in sizes}
        rows = tuple(
            Row(size, "float", "sum", cycle, Measurement.from_time(size, time, 1.5, 0), None)
            for cycle in range(cycles)
            for size in sizes
            for time in [(20 + size / 1e3) * offset[size] * generator.gauss(1, 1e-4)]
        )
        return Benchmark(
            **{"collective": "all_reduce", "ranks": 4, "verdict": "ok", **fields}, rows=rows
        )

    return tuple(launch() for _ in range(count))


def table(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def statuses(result):
    return {case["id"]: case["status"] for case in result["cases"]}
