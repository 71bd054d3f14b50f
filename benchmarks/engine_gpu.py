"""The built-in engine beside nccl-tests, on one GPU and one library.

python benchmarks/engine_gpu.py --nccl-tests DIR [PART...]   # DIR holds *_perf built with Open MPI

The part four_ranks needs NCCL 2.30.3 or newer, and an nccl-tests that gives all the ranks of a
process the GPU that NCCL_TESTS_DEVICE names. Its own source gives them one GPU after the other.
"""

import argparse
import contextlib
import os
import subprocess
import time
from pathlib import Path
from statistics import median

import psutil
from engine_runs import RINGCHECK, compare_times, ringcheck_times, timed

from ringcheck.library.find.installed import find_installed
from ringcheck.model.bench.collectives import COLLECTIVES
from ringcheck.model.launch.sharing import plan_sharing

EIGHT = [name for name in COLLECTIVES if name != "scatter"]
LIBRARY = find_installed("nccl")[0]
ENV = {
    **os.environ,
    "LD_LIBRARY_PATH": f"{LIBRARY.parent}:{os.environ.get('LD_LIBRARY_PATH', '')}",
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_TESTS_DEVICE": "0",
}


def peer_times(command: list[str], env: dict[str, str]) -> dict[tuple[int, str], list[float]]:
    output = subprocess.check_output(command, env=env, text=True)
    times: dict[tuple[int, str], list[float]] = {}
    for cells in (line.split() for line in output.splitlines() if not line.startswith("#")):
        if len(cells) == 13:
            times.setdefault((int(cells[0]), "out_of_place"), []).append(float(cells[5]))
            times.setdefault((int(cells[0]), "in_place"), []).append(float(cells[9]))
    return times


def all_reduce_in_one_process(folder: Path, launches: int, ranks: int, largest: str) -> None:
    ours = ["--ranks", str(ranks), "--ranks-per-process", str(ranks), "--share-gpu"]
    theirs = [str(folder / "all_reduce_perf"), "-g", str(ranks), "-b", "8"]
    env = ENV | plan_sharing("nccl", (2, 30, 3), ranks, one_host=True).defaults

    print(f"\nall_reduce on {ranks} in one process, 8 B to {largest}, start to exit")
    sweeps = [*RINGCHECK, *ours, "--max-bytes", largest], [*theirs, "-e", largest, "-f", "2"]
    pairs = [(timed(sweeps[0]), timed(sweeps[1], env)) for _ in range(launches)]
    own, other = map(median, zip(*pairs, strict=True))
    print(f"ringcheck {own:.2f} s, peer {other:.2f} s, ratio {own / other:.2f}")

    print("the time of a call, with 20 calls per size and 9 cycles")
    compare_times(
        lambda: ringcheck_times(*ours, "--max-bytes", "1G", "--step-factor", "8", "--cycles", "9"),
        lambda: peer_times([*theirs, "-e", "1G", "-f", "8", "-N", "9"], env),
        launches,
    )


def eight_collectives(folder: Path) -> None:
    def launch(name: str) -> list[str]:
        rank = [str(folder / f"{name}_perf"), "-b", "64", "-e", "64K", "-f", "32", "-n", "20"]
        first, second = (["-n", "1", "env", f"NCCL_HOSTID=host{index}", *rank] for index in (0, 1))
        return ["mpirun", "--allow-run-as-root", "--bind-to", "none", *first, ":", *second]

    print("\neight collectives on two ranks, 64 B, 2 KiB and 64 KiB, start to exit")
    sizes = ("--min-bytes", "64", "--max-bytes", "64K", "--step-factor", "32")
    ours = median(
        timed([*RINGCHECK, *EIGHT, "--ranks", "2", "--share-gpu", *sizes]) for _ in range(3)
    )
    theirs = sum(timed(launch(name), ENV) for name in EIGHT)
    print(f"ringcheck {ours:.1f} s, nccl-tests {theirs:.1f} s, {theirs / ours:.1f} times sooner")


def peak_memory_mb(command: list[str]) -> float:
    """The highest resident size that any one process of the command reaches."""
    peak = 0
    with psutil.Popen(command, env=ENV, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = (process, *process.children(recursive=True))
                peak = max(peak, *(member.memory_info().rss for member in family))
            time.sleep(0.01)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak / 1e6


def host_memory(folder: Path) -> None:
    print("\npeak host memory of one rank")
    for size in ("1M", "16G"):
        ours = peak_memory_mb(
            [*RINGCHECK, "--ranks", "1", "--min-bytes", size, "--max-bytes", size]
        )
        theirs = peak_memory_mb([str(folder / "all_reduce_perf"), "-b", size, "-e", size])
        print(
            f"{size:>4}: ringcheck {ours:.0f} MB, nccl-tests {theirs:.0f} MB, "
            f"{ours - theirs:+.0f} MB"
        )


def main() -> None:
    parts = {
        "one_rank": lambda: all_reduce_in_one_process(given.nccl_tests, given.launches, 1, "8G"),
        # nccl-tests needs three times that for each rank.
        "four_ranks": lambda: all_reduce_in_one_process(given.nccl_tests, given.launches, 4, "4G"),
        "eight_collectives": lambda: eight_collectives(given.nccl_tests),
        "host_memory": lambda: host_memory(given.nccl_tests),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--nccl-tests", type=Path, required=True, metavar="DIR")
    parser.add_argument("--launches", type=int, default=5)
    given = parser.parse_args()
    print(LIBRARY)
    for part in given.parts or parts:
        parts[part]()


if __name__ == "__main__":
    main()
