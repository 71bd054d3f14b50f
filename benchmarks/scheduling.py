"""Times `ringcheck test` beside fixed gtest shards and `ctest -j`, as whole processes.

Usage: python benchmarks/scheduling.py [sleeping] [instant] [scaling] [flood] [trivial] [known]
    [crashes]

Needs a C++ compiler, gtest and CTest. Exits with 1 if a target is missed.
"""

import json
import math
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

WORKERS = 8
ORDERS = 7  # of declaration, for the sleeping tests
REPEATS = 5


class Workload:
    def __init__(self, binary: Path, seconds: Sequence[float], set_up: float, suite: str = "Suite"):
        self._binary = binary
        self._folder = Path(tempfile.mkdtemp(dir=binary.parent))
        self._statuses = ["crashed" if length < 0 else "passed" for length in seconds]
        self._names = [f"{suite}{n // 50 or ''}.Test{n}" for n in range(len(seconds))]
        lines = (f"{name} {length}" for name, length in zip(self._names, seconds, strict=True))
        (self._folder / "workload").write_text("\n".join([str(set_up), *lines]))
        self._env = os.environ | {
            "WORKLOAD": str(self._folder / "workload"),
            "RINGCHECK_HOME": str(self._folder / "home"),
            # An installed ringcheck has its bytecode; a checkout may not.
            "PYTHONPYCACHEPREFIX": str(binary.parent / "bytecode"),
            "PYTHONDONTWRITEBYTECODE": "",
        }
        self.peak_bytes = 0  # of the last process that was timed

    def ringcheck(self, *flags: str, history: bool, workers: int = WORKERS) -> float:
        if not history:
            shutil.rmtree(self._folder / "home", ignore_errors=True)
        shutil.rmtree(self._folder / "run", ignore_errors=True)
        suite = () if "--ctest" in flags else ("--gtest", str(self._binary))
        command = [sys.executable, "-m", "ringcheck", "test", *suite, *flags]
        status = int("crashed" in self._statuses)
        seconds = self._time([([*command, "-j", str(workers), "--out", "run"], {})], status)
        cases = json.loads((self._folder / "run" / "result.json").read_text())["cases"]
        assert [case["status"] for case in cases] == self._statuses
        return seconds

    def excuse(self, count: int) -> tuple[str, ...]:
        """Returns the flags that make so many tests known failures: half by name, half by glob."""
        entries = []
        for number, place in enumerate(range(0, len(self._names), len(self._names) // count)):
            name = self._names[place]
            entries.append({"test": "*" + name[1:] if number % 2 else name, "reason": "known"})
            self._statuses[place] = "unexpected_pass"
        (self._folder / "known.yaml").write_text(json.dumps({"known_failures": entries}))
        return "--known-failures", "known.yaml"

    def run_bytes(self) -> int:
        return sum(path.stat().st_size for path in self._folder.glob("run/**/*") if path.is_file())

    def log_bytes(self) -> int:
        return sum(path.stat().st_size for path in self._folder.glob("run/logs/*.log"))

    def fixed_shards(self) -> float:
        total = {"GTEST_TOTAL_SHARDS": str(WORKERS)}
        return self._time(
            [([str(self._binary)], total | {"GTEST_SHARD_INDEX": str(n)}) for n in range(WORKERS)]
        )

    def ctest(self, program: str | None = None, workers: int = WORKERS) -> float:
        """Each test runs `program`, or else its own part of the gtest binary."""
        program = program or str(self._binary)
        lines = (f'add_test({n} "{program}" --gtest_filter={n})\n' for n in self._names)
        (self._folder / "CTestTestfile.cmake").write_text("".join(lines))
        return self._time([(["ctest", "-j", str(workers)], {})])

    def _time(self, commands: Sequence[tuple[list[str], dict[str, str]]], expect: int = 0) -> float:
        began = time.perf_counter()
        processes = [
            subprocess.Popen(argv, env=self._env | env, cwd=self._folder, stdout=subprocess.DEVNULL)
            for argv, env in commands
        ]
        for process in processes:
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            assert process.returncode == expect, process.args
            self.peak_bytes = usage.ru_maxrss * 1024
        return time.perf_counter() - began


def log_normal_seconds(count: int, total: float, longest: float) -> list[float]:
    """A fixed sample, spread just so far that it has this sum and this maximum."""
    generator = random.Random(1)
    normal = [generator.gauss(0, 1) for _ in range(count)]
    low, high = 0.1, 4.0
    for _ in range(50):
        sigma = (low + high) / 2
        sample = [math.exp(sigma * value) for value in normal]
        seconds = [value * total / sum(sample) for value in sample]
        low, high = (sigma, high) if max(seconds) < longest else (low, sigma)
    return seconds


def show(name: str, times: Sequence[float]) -> float:
    spread = f" ({min(times):.2f} to {max(times):.2f} in {len(times)} runs)" if times[1:] else ""
    print(f"  {name:28}{median(times):7.2f} s{spread}", flush=True)
    return median(times)


def check(name: str, value: float, *, most: float = math.inf, least: float = 0) -> bool:
    met = least <= value <= most
    target = f"at least {least:g}" if least else f"at most {most:g}"
    print(f"  {name}: {value:.2f}, target {target}: {'met' if met else 'MISSED'}", flush=True)
    return met


def sleeping(binary: Path) -> list[bool]:
    print("400 sleeping tests, 40 s in all, longest 3 s; 0.5 s of set-up a process")
    seconds, limit = log_normal_seconds(400, 40, 3), 40 / WORKERS + 0.5
    shards, first, again = [], [], []
    for order in range(ORDERS):
        random.Random(order).shuffle(seconds)
        workload = Workload(binary, seconds, 0.5)
        shards.append(workload.fixed_shards())
        first.append(workload.ringcheck(history=False))
        again.append(workload.ringcheck(history=True))
    show("ctest -j", [workload.ctest()])
    fixed = show("fixed shards", shards)
    cold, warm = show("ringcheck, first run", first), show("ringcheck, with history", again)
    return [
        check(f"with history / limit of {limit} s", warm / limit, most=1.12),
        check("first run / fixed shards", cold / fixed, most=1),
    ]


def instant(binary: Path) -> list[bool]:
    print("5,000 instant tests")
    workload = Workload(binary, [0] * 5000, 0)
    ctest = show("ctest -j", [workload.ctest()])
    show("fixed shards", [workload.fixed_shards() for _ in range(REPEATS)])
    cold = show("ringcheck, first run", [workload.ringcheck(history=False) for _ in range(REPEATS)])
    warm = show(
        "ringcheck, with history", [workload.ringcheck(history=True) for _ in range(REPEATS)]
    )
    return [check("ctest / ringcheck", ctest / max(cold, warm), least=20)]


def scaling(binary: Path) -> list[bool]:
    print("ten times the tests, first runs")
    workloads = {count: Workload(binary, [0] * count, 0) for count in (5000, 50_000)}
    small, large = (
        show(f"{count:,} instant tests", [workload.ringcheck(history=False) for _ in range(3)])
        for count, workload in workloads.items()
    )
    return [check("50,000 / 5,000", large / small, most=12)]


def trivial(binary: Path) -> list[bool]:
    met, workload = [], Workload(binary, [0] * 2000, 0)
    for workers in (1, 2, WORKERS):
        print(f"2,000 CTest tests that run /bin/true, -j {workers}")
        theirs, ours = [], []
        for _ in range(3):
            theirs.append(workload.ctest("/bin/true", workers))
            ours.append(workload.ringcheck("--ctest", ".", history=False, workers=workers))
        ratio = 1 / show("ctest", theirs) * show("ringcheck", ours)
        met.append(check("ringcheck / ctest", ratio, most=1.1))
    return met


def known(binary: Path) -> list[bool]:
    print("50,000 instant tests, with and without 1,000 known failures")
    plain, excused = (Workload(binary, [0] * 50_000, 0) for _ in range(2))
    flags, without, with_them = excused.excuse(1000), [], []
    for _ in range(3):
        without.append(plain.ringcheck(history=False))
        with_them.append(excused.ringcheck(*flags, history=False))
    return [check("with / without", show("with", with_them) / show("without", without), most=1.5)]


def crashes(binary: Path) -> list[bool]:
    print("ten times the tests, of which 1% crash")
    sizes = []
    for count in (2000, 20_000):
        workload = Workload(binary, [-1 if n % 100 == 0 else 0 for n in range(count)], 0)
        show(f"{count:,} tests", [workload.ringcheck("--seed=1", history=False)])
        sizes.append(workload.run_bytes())
        print(f"  run directory: {sizes[-1] / 1e6:.1f} MB")
    return [check("20,000 / 2,000, in bytes", sizes[1] / sizes[0], most=12)]


def flood(binary: Path) -> list[bool]:
    print("a test that prints 1 GB")
    workload = Workload(binary, [0], 0, suite="Flood")
    show("ringcheck", [workload.ringcheck(history=False)])
    print(f"  logs: {workload.log_bytes() / 1e6:.0f} MB")
    return [check("peak memory in MB", workload.peak_bytes / 1e6, most=150)]


def main() -> int:
    # flood comes first: a child's peak memory starts from this process's, which results inflate.
    parts = {
        part.__name__: part for part in (flood, sleeping, instant, scaling, trivial, known, crashes)
    }
    if unknown := set(sys.argv[1:]) - parts.keys():
        sys.exit(f"no such part: {', '.join(unknown)}\n{__doc__}")
    print(f"{WORKERS} workers, {len(os.sched_getaffinity(0))} CPUs, load {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as folder:
        binary, source = (
            Path(folder, "workload"),
            Path(__file__).with_name("scheduling_workload.cc"),
        )
        subprocess.run(
            ["c++", "-std=c++17", source, "-o", binary, "-lgtest", "-pthread"], check=True
        )
        Workload(binary, [0], 0).ringcheck(history=False)  # compiles the bytecode
        chosen = (part for name, part in parts.items() if name in (sys.argv[1:] or parts))
        results = [met for part in chosen for met in part(binary)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
