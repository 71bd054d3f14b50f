"""The built-in engine beside nccl-tests, on one GPU and one library.

python benchmarks/engine_gpu.py --nccl-tests DIR   # DIR holds *_perf built with Open MPI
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

EIGHT = [name for name in COLLECTIVES if name != "scatter"]
LIBRARY = find_installed("nccl")[0]
ENV = {
    **os.environ,
    "LD_LIBRARY_PATH": f"{LIBRARY.parent}:{os.environ.get('LD_LIBRARY_PATH', '')}",
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_TESTS_DEVICE": "0",
}


def peer_times(binary: Path, *flags: str) -> dict[tuple[int, str], list[float]]:
    output = subprocess.check_output([binary, *flags], env=ENV, text=True)
    times: dict[tuple[int, str], list[float]] = {}
    for cells in (line.split() for line in output.splitlines() if not line.startswith("#")):
        if len(cells) == 13:
            times.setdefault((int(cells[0]), "out_of_place"), []).append(float(cells[5]))
            times.setdefault((int(cells[0]), "in_place"), []).append(float(cells[9]))
    return times


def time_per_call(folder: Path, launches: int) -> None:
    print("\nall_reduce on one rank, 20 calls per size, 5 cycles")
    for first, last, factor in (("8", "32K", "16"), ("64M", "1G", "4")):
        ours = ("--ranks", "1", "--min-bytes", first, "--max-bytes", last, "--step-factor", factor)
        theirs = ("-b", first, "-e", last, "-f", factor, "-N", "5")
        compare_times(
            lambda ours=ours: ringcheck_times(*ours, "--cycles", "5"),
            lambda theirs=theirs: peer_times(folder / "all_reduce_perf", *theirs),
            launches,
        )


def eight_collectives(folder: Path, iters: str) -> None:
    def launch(name: str) -> list[str]:
        rank = [str(folder / f"{name}_perf"), "-b", "64", "-e", "64K", "-f", "32", "-n", iters]
        first, second = (["-n", "1", "env", f"NCCL_HOSTID=host{index}", *rank] for index in (0, 1))
        return ["mpirun", "--allow-run-as-root", "--bind-to", "none", *first, ":", *second]

    sizes = ("--min-bytes", "64", "--max-bytes", "64K", "--step-factor", "32", "--iters", iters)
    ours = median(
        timed([*RINGCHECK, *EIGHT, "--ranks", "2", "--share-gpu", *sizes]) for _ in range(3)
    )
    theirs = sum(timed(launch(name), ENV) for name in EIGHT)
    print(
        f"{iters:>3} calls per size: ringcheck {ours:.1f} s, nccl-tests {theirs:.1f} s, "
        f"{theirs / ours:.1f} times sooner"
    )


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nccl-tests", type=Path, required=True, metavar="DIR")
    parser.add_argument("--launches", type=int, default=5)
    arguments = parser.parse_args()
    print(LIBRARY)
    time_per_call(arguments.nccl_tests, arguments.launches)
    print("\neight collectives on two ranks, 64 B, 2 KiB and 64 KiB, start to exit")
    for iters in ("5", "20"):
        eight_collectives(arguments.nccl_tests, iters)
    host_memory(arguments.nccl_tests)


if __name__ == "__main__":
    main()
