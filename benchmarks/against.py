"""How often, and how soon, `bench --against` catches a planted slowdown and passes equal builds.

python benchmarks/against.py [PART...]                  # in front of the MPICH of the `cpu` extra
python benchmarks/against.py --nccl LIBRARY [PART...]   # 2.30.3 or newer: four ranks in one process
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median, stdev

from engine_runs import RINGCHECK

PROGRAMS = Path(sys.executable).parent
MPI_WORK = ("--min-bytes", "128K", "--max-bytes", "1M")
GPU_WORK = ("--share-gpu", "--ranks", "4", "--ranks-per-process", "4")
GPU_WORK += ("--min-bytes", "4K", "--max-bytes", "64M", "--step-factor", "4")


def build_wrapper(nccl: Path | None, folder: Path) -> Path:
    source = Path(__file__).with_name("slower_nccl.c" if nccl else "slower_mpi.c")
    if nccl:
        wrapper = folder / "libnccl.so.9"
        command = ["nvcc", "-Xcompiler", "-fPIC", f"-I{nccl.parents[1] / 'include'}"]
        command += [f"-L{nccl.parent}", "-Xlinker", f"--no-as-needed,-l:{nccl.name}"]
        command += ["-Xlinker", f"-rpath={nccl.parent}", "-ldl"]
    else:
        wrapper, command = folder / "libslower.so", [PROGRAMS / "mpicc", "-fPIC"]
    subprocess.run([*command, "-O2", "-shared", source, "-o", wrapper], check=True)
    return wrapper


def bench(*arguments: object) -> tuple[dict, float]:
    began = time.perf_counter()
    done = subprocess.run([*RINGCHECK, "--json", *map(str, arguments)], capture_output=True)
    return json.loads(done.stdout), time.perf_counter() - began


def try_often(title: str, tries: int, *arguments: object) -> None:
    print(f"\n{title}")
    verdicts = Counter()
    for _ in range(tries):
        result, seconds = bench(*arguments)
        verdicts[result["verdict"]] += 1
        if not result["comparisons"]:
            print(result["reason"])
            continue
        sizes = [size for curve in result["comparisons"][0]["curves"] for size in curve["sizes"]]
        limits = [size["detectable"] for size in sizes]
        print(
            f"{result['verdict']:<10} {seconds:5.1f} s, "
            f"{max(size['candidate']['launches'] for size in sizes):>2} launches, "
            f"typical change {median(size['ratio'] for size in sizes) - 1:+.1%}, detectable "
            f"{median(limits):.1%} at a typical size and {max(limits):.1%} at the worst",
            flush=True,
        )
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()))


def log_times(result: dict, variant: str | None) -> list[dict[int, float]]:
    """Returns each launch's median, out of place, by size."""
    launches = []
    for benchmark in (each for each in result["benchmarks"] if each["variant"] == variant):
        times = {}
        for row in benchmark["rows"]:
            times.setdefault(row["bytes"], []).append(row["out_of_place"]["time_us"])
        launches.append({size: math.log(median(each)) for size, each in times.items()})
    return launches


def noise(launches: int, library: Path, work: tuple[str, ...]) -> None:
    """Also shows whether a side is slower beside an idle one than by itself."""
    print("\nsize, the noise of the ratio of equal builds apart and in turns, time in turns/alone")
    alone, turns = ([], []), ([], [])
    for _ in range(launches):
        for side in alone:
            side += log_times(bench("--library", library, *work, "--cycles", 10)[0], None)
        result, _ = bench("--library", library, "--against", library, *work, "--launches", 1)
        for side, name in zip(turns, ("baseline", "candidate"), strict=True):
            side += log_times(result, name)
    for size in alone[0][0]:
        apart, together = (
            stdev(b[size] - a[size] for a, b in zip(*sides, strict=True))
            for sides in (alone, turns)
        )
        usual = [median(each[size] for side in sides for each in side) for sides in (turns, alone)]
        print(f"{size:>10,} {apart:6.1%} {together:6.1%} {math.exp(usual[0] - usual[1]):6.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help="planted, equal or noise")
    parser.add_argument("--nccl", type=Path, help="a real libnccl.so.2, with nccl.h in ../include")
    parser.add_argument("--slowdown", default="10", help="in percent")
    parser.add_argument("--tries", type=int, default=10)
    given = parser.parse_args()
    parts = given.parts or ("planted", "equal", "noise")
    real = given.nccl.absolute() if given.nccl else Path(sys.prefix, "lib", "libmpi.so.12")
    work = GPU_WORK if given.nccl else MPI_WORK
    with tempfile.TemporaryDirectory() as folder:
        wrapper = build_wrapper(given.nccl and real, Path(folder))
        for part, slowdown in (("planted", given.slowdown), ("equal", "0")):
            if part in parts:
                sides = ("--library", wrapper, "--against", real, "--env", f"SLOWDOWN={slowdown}")
                if given.nccl and float(slowdown):  # so that each burst has one extra call
                    sides += ("--iters", round(100 / float(slowdown)))
                try_often(f"{slowdown}% slower", given.tries, *sides, *work)
    if "noise" in parts:
        noise(given.tries, real, work)


if __name__ == "__main__":
    main()
