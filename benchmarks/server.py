"""The server's peak memory while many large uploads arrive at once, beside that of one upload.

python benchmarks/server.py [--uploads 20] [--megabytes 16]
"""

import argparse
import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from ringcheck.model.store.results_api import RESULTS_PATH, RUNS_PATH
from ringcheck.publish.results_payload import make_payload

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.history import make_run, serving


def large_run(megabytes: int) -> bytes:
    """Returns the result.json of a test run with as many cases as fill that size."""

    def with_cases(count: int) -> bytes:
        cases = {f"Suite.Test/{number:08}": "passed" for number in range(count)}
        return msgspec.json.encode(make_run(cases=cases))

    return with_cases(megabytes * 10**6 * 10_000 // len(with_cases(10_000)))


def large_payload(megabytes: int) -> bytes:
    """Returns a payload of TheRock's API with as many results as fill that size."""
    payload = make_payload(make_run())
    payload["results"] *= megabytes * 10**6 // len(msgspec.json.encode(payload["results"]))
    return msgspec.json.encode(payload)


def peak_megabytes(pid: int) -> float:
    peak = re.findall(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(peak[0]) * 1024 / 1e6


def measure(path: str, bodies: list[bytes]) -> None:
    with (
        tempfile.TemporaryDirectory() as home,
        serving(home) as server,
        ThreadPoolExecutor(len(bodies)) as pool,
    ):
        server.get(RUNS_PATH).raise_for_status()
        idle, began = peak_megabytes(server.process.pid), time.perf_counter()
        answers = list(pool.map(lambda body: server.post(path, content=body), bodies))
        seconds, stored = time.perf_counter() - began, sum(a.is_success for a in answers)
        print(
            f"{path}, {len(bodies)} of {len(bodies[0]) / 1e6:.1f} MB: "
            f"{stored} stored in {seconds:.1f} s; "
            f"peak {peak_megabytes(server.process.pid):.0f} MB, idle {idle:.0f} MB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--uploads", type=int, default=20)
    parser.add_argument("--megabytes", type=int, default=16)
    options = parser.parse_args()
    for path, make_body in ((RUNS_PATH, large_run), (RESULTS_PATH, large_payload)):
        bodies = [make_body(options.megabytes) for _ in range(options.uploads)]
        measure(path, bodies[:1])
        measure(path, bodies)


if __name__ == "__main__":
    main()
