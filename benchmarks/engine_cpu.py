"""The MPI engine beside a plain C loop, on the MPICH of the `cpu` extra; and start-up time.

python benchmarks/engine_cpu.py
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from engine_runs import Times, compare_times, ringcheck_times, timed

PROGRAMS = Path(sys.executable).parent
FIRST, LAST, ITERS, CYCLES = map(str, (256 << 10, 16 << 20, 20, 5))


def loop_times(binary: Path) -> Times:
    command = [PROGRAMS / "mpiexec", "-n", "2", binary, FIRST, LAST, ITERS, CYCLES]
    times: Times = {}
    for line in subprocess.check_output(command, text=True).splitlines():
        size, placement, time_us = line.split()
        times.setdefault((int(size), placement), []).append(float(time_us))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--launches", type=int, default=9)
    launches = parser.parse_args().launches
    flags = ("--engine", "mpi", "--min-bytes", FIRST, "--max-bytes", LAST, "--step-factor", "4")
    with tempfile.TemporaryDirectory() as folder:
        binary = Path(folder, "allreduce_loop")
        source = Path(__file__).with_name("allreduce_loop.c")
        subprocess.run([PROGRAMS / "mpicc", "-O2", source, "-o", binary], check=True)
        print(f"all_reduce on two ranks, {ITERS} calls per size, {CYCLES} cycles")
        compare_times(
            lambda: ringcheck_times(*flags, "--iters", ITERS, "--cycles", CYCLES),
            lambda: loop_times(binary),
            launches,
        )
    help_time, bare = (
        median(timed(command) for _ in range(21))
        for command in ([str(PROGRAMS / "ringcheck"), "--help"], [sys.executable, "-c", "pass"])
    )
    print(f"\nringcheck --help {help_time:.3f} s, bare Python {bare:.3f} s")


if __name__ == "__main__":
    main()
