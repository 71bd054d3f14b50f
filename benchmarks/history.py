"""Look-ups and pages in a large history, beside the same in one of 100 runs.

python benchmarks/history.py [--runs 10000] [--rows 200]
"""

import argparse
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from unittest import mock

import msgspec
from msgspec.structs import replace

from ringcheck.model.run.result import RunResult
from ringcheck.model.store.history import BaselineQuery
from ringcheck.report.files import write_reports
from ringcheck.store import runs
from ringcheck.store.baselines import find_baselines, pin_run
from ringcheck.store.history import HISTORY
from ringcheck.store.series import keyed_series

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.history import make_run, serving

COLLECTIVES = ("all_reduce", "all_gather", "reduce_scatter", "broadcast")
COLLECTIVES += ("reduce", "alltoall", "gather", "scatter")


def nightly(rows: int, slowdown: float = 1) -> RunResult:
    sizes = [8 << power for power in range(rows // len(COLLECTIVES))]
    parts = [
        make_run({s: slowdown * random.gauss(1, 0.02) for s in sizes}, sizes=sizes, collective=name)
        for name in COLLECTIVES
    ]
    return replace(parts[0], benchmarks=tuple(part.benchmarks[0] for part in parts))


def fill(count: int, rows: int) -> None:
    """In one transaction, which spares 10,000 waits for the disk."""
    with HISTORY.writing() as database, mock.patch.object(HISTORY, "writing") as transaction:
        database.execute("PRAGMA cache_size = -500000")
        transaction.return_value.__enter__.return_value = database
        transaction.return_value.__exit__.return_value = False
        for number in range(count):
            runs.store_run(nightly(rows, 1.2 if number > count - 40 else 1))


def seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(5):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return median(times)


def measure(count: int, rows: int, home: Path) -> dict[str, float]:
    os.environ["RINGCHECK_HOME"] = str(home)
    fill(count, rows)
    print(f"{count:,} runs, {count * rows:,} rows: {HISTORY.path.stat().st_size / 1e6:,.0f} MB")
    run = nightly(rows)
    queries = [
        BaselineQuery(series=key, sizes=tuple(row.bytes for row in series.rows))
        for key, series in keyed_series(run.run, run.benchmarks)
    ]
    assert all(len(found.launches) == 10 for found in find_baselines(queries))
    body, trend = msgspec.json.encode(queries), f"/trends/{queries[0].series.id}"
    with serving(home) as server:

        def page(path: str) -> float:
            return seconds(lambda: server.get(path).raise_for_status())

        figures = {
            "baseline of a whole run": seconds(lambda: find_baselines(queries)),
            "the same from the server": seconds(
                lambda: server.post("/api/v1/baselines", content=body).raise_for_status()
            ),
            "trend page (500 runs)": page(trend),
            "trend page (all runs)": page(f"{trend}?last=10000"),
            "list of series": page("/trends"),
            "list of runs": page("/"),
            "filter that finds no run": page("/?q=nothing"),
            "making and storing a run": seconds(lambda: runs.store_run(nightly(rows))),
        }
    pin_run(runs.list_runs(limit=1, skip=count - 1)[0].id)
    return figures | {"baseline, with an old pin": seconds(lambda: find_baselines(queries))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--rows", type=int, default=200)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        small = measure(100, args.rows, Path(folder, "small"))
        large = measure(args.runs, args.rows, Path(folder, "large"))
        for name, took in large.items():
            print(f"{name:26} {took:6.3f} s, {took / small[name]:5.1f} times that of 100 runs")
        cases = {f"Suite{number % 500}.Test{number}": "passed" for number in range(50_000)}
        tested = [make_run(cases=cases) for _ in range(5)]
        reports = seconds(lambda: write_reports(tested[0], Path(folder)))
        stored = seconds(lambda: runs.store_run(tested.pop()))
        print(f"storing 50,000 tests: {stored:.3f} s, {stored / reports:.2f} of writing reports")


if __name__ == "__main__":
    main()
