"""What writing a run's reports costs, beside encoding the same result with `json`.

Each figure is from a fresh process, as at the end of a run: templates compile, caches are cold.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from ringcheck.report.files import write_reports
from ringcheck.results.record import load_run
from support.records import case, job, sweep, write_run

SIZES = tuple(8 << power for power in range(28))
REPEATS = 5


def tests(count):
    yield from (event for n in range(1, 33) for event in job(n, n, n + 1, worker=1 + n % 8))
    yield from (case(f"Suite{n // 50}.Case{n}", seconds=n / 1e4) for n in range(count))


def sweeps(count):
    return (event for n in range(count) for event in sweep(n, SIZES, case=f"series{n}"))


RUNS = {
    "1 curve": lambda: sweeps(1),
    "9 curves": lambda: sweeps(9),
    "300 curves": lambda: sweeps(300),
    "5,000 tests": lambda: tests(5000),
    "50,000 tests": lambda: tests(50_000),
}


def measure(directory):
    result = load_run(directory)
    began = time.process_time()
    write_reports(result, directory)
    written = time.process_time()
    json.dumps(msgspec.to_builtins(result), indent=1)
    print(written - began, time.process_time() - written)


def main():
    print(f"{'run':14}{'four reports':>14}{'json.dumps':>12}{'ratio':>8}{'report.html':>13}")
    for name, events in RUNS.items():
        with tempfile.TemporaryDirectory() as directory:
            write_run(directory, *events())
            lines = (
                subprocess.check_output([sys.executable, __file__, directory])
                for _ in range(REPEATS)
            )
            ours, peer = min(tuple(map(float, line.split())) for line in lines)
            size = Path(directory, "report.html").stat().st_size
        print(f"{name:14}{ours:12.3f} s{peer:10.3f} s{ours / peer:8.1f}{size / 1e3:10,.0f} kB")


if __name__ == "__main__":
    measure(Path(sys.argv[1])) if sys.argv[1:] else main()
