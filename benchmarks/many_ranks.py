"""Measures ringcheck's own CPU time and memory for a benchmark on 32 and on 256 ranks.

Usage: python benchmarks/many_ranks.py [RANKS...]

The ranks run the tests' double of RCCL on this machine, under Hydra and behind couriers, as they
would on other hosts. 256 of them need 10 GB. Exits with 1 if a target is missed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

MAX_MEMORY_RATIO = 1.5  # of the most ranks to the fewest; CPU time may grow as the ranks do
# Children are left out: the launcher, the ranks and their couriers.
MEASURED = """
import atexit, json, resource, time
from ringcheck.cli.main import main
def note():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([time.process_time(), peak / 1024]), file=open("own.json", "w"), flush=True)
atexit.register(note)
main()
"""


class Cost(NamedTuple):
    cpu_seconds: float
    peak_mib: float


def measure(ranks: int, library: Path, folder: Path) -> Cost:
    # This machine under another name, which makes it another host to ringcheck.
    (folder / "hosts").write_text(f"127.0.0.2 slots={ranks}\n")
    env = os.environ | {
        "RINGCHECK_HOME": f"{folder}/home",
        "RINGCHECK_ADDRESS": "127.0.0.1",
        "HYDRA_IFACE": "lo",
        "DOUBLE_GPUS": str(ranks),
        "DOUBLE_POLL_US": str(ranks * 200),  # or the waiting ranks would starve the others
    }
    command = [
        *(sys.executable, "-c", MEASURED, "bench", f"--library={library}", "--out=run"),
        *("--hostfile=hosts", "--launcher=mpich", "--launcher-args=-launcher fork"),
        *("--min-bytes=1K", "--max-bytes=2K", "--iters=1", "--timeout=900"),
    ]
    began = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    result = json.loads((folder / "run" / "result.json").read_text())
    reported, rows = len(result["jobs"][0]["ranks"]), len(result["benchmarks"][0]["rows"])
    cost = Cost(*json.loads((folder / "own.json").read_text()))
    seconds = time.perf_counter() - began
    print(
        f"{reported} ranks, {rows} rows, {result['verdict']} in {seconds:.0f} s;"
        f" ringcheck itself: {cost.cpu_seconds:.2f} s of CPU, {cost.peak_mib:.0f} MiB"
    )
    return cost


def main() -> int:
    counts = sorted(map(int, sys.argv[1:])) or [32, 256]
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    library = resolve_name("support.libraries:rccl_double")()
    with tempfile.TemporaryDirectory() as folder:
        costs = [measure(ranks, library, Path(folder)) for ranks in counts]
    cpu, memory = (most / fewest for fewest, most in zip(costs[0], costs[-1], strict=True))
    growth = counts[-1] / counts[0]
    print(f"CPU time grew {cpu:.2f} times; the target is {growth:g}")
    print(f"memory grew {memory:.2f} times; the target is {MAX_MEMORY_RATIO}")
    return 0 if cpu <= growth and memory <= MAX_MEMORY_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
