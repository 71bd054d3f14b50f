"""What the benchmarks of the built-in engine share."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from statistics import median

from ringcheck.model.units import format_size

Times = dict[tuple[int, str], list[float]]  # microseconds of each cycle, by size and placement

_SCRATCH = tempfile.TemporaryDirectory()
RINGCHECK = [sys.executable, "-m", "ringcheck", "bench", "--out", _SCRATCH.name]


def timed(command: Sequence[str], env: Mapping[str, str] | None = None) -> float:
    began = time.perf_counter()
    subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def ringcheck_times(*arguments: str) -> Times:
    output = subprocess.check_output([*RINGCHECK, "--json", *arguments], stderr=subprocess.DEVNULL)
    times: Times = {}
    for row in json.loads(output)["benchmarks"][0]["rows"]:
        for placement in ("out_of_place", "in_place"):
            times.setdefault((row["bytes"], placement), []).append(row[placement]["time_us"])
    return times


def compare_times(ours: Callable[[], Times], peer: Callable[[], Times], launches: int) -> None:
    """Alternates launches, and prints the median over launches of each launch's median."""
    pairs = [(ours(), peer()) for _ in range(launches)]
    for key in sorted(pairs[0][1], key=lambda key: (key[1] == "in_place", key[0])):
        own, other = (median(median(pair[side][key]) for pair in pairs) for side in (0, 1))
        print(
            f"{format_size(key[0]):>8} {key[1]:<12} ringcheck {own:9.2f} us, peer {other:9.2f} us, "
            f"ratio {own / other:.3f}, {own - other:+.2f} us"
        )
