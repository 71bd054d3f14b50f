"""Which planted faults `check`, `bench` and nccl-tests each find, and how soon.

python benchmarks/planted_faults.py [FAULT...]   # in front of the MPICH of the `cpu` extra
python benchmarks/planted_faults.py --nccl LIBRARY --nccl-tests DIR \
    --ringcheck-args='--share-gpu --ranks 3 --ranks-per-process 3'

The faults are in planted_mpi.c and planted_nccl.c. "healthy" is the wrapper without one.
"""

import argparse
import contextlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

from ringcheck.model.bench.collectives import COLLECTIVES
from ringcheck.model.launch.sharing import plan_sharing

PROGRAMS = Path(sys.executable).parent
HEALTHY = "healthy"
TOOLS = ("check", "bench", "nccl-tests")
FOUND, MISSED, NO_VERDICT = "found", "missed", "no verdict"
FAILS_HEALTHY, PASSES_FAULTY = "fails healthy", "passes faulty"
STOPPED = 124  # the exit status of timeout(1)
REPRODUCER_CANNOT_START = 2
COLUMNS = "{:<33} {:<17} {:<17} {:<17} {:>8} {:>6}  {:<14} {}"

Record = dict[str, Any]


@dataclass
class Row:
    fault: str
    verdicts: dict[str, str] = field(default_factory=dict)  # by tool
    seconds: dict[str, float] = field(default_factory=dict)  # until each tool gave its verdict
    search_seconds: str = "-"
    listed: str = "-"
    reproducer: str = "-"
    line: str = ""
    unplanted: list[str] = field(default_factory=list)  # faults that the real library has too

    def __str__(self) -> str:
        of_check = (self.search_seconds, self.listed, self.reproducer, self.line)
        row = COLUMNS.format(self.fault, *map(self.cell, TOOLS), *of_check).rstrip()
        return "\n    also without the wrapper: ".join([row, *self.unplanted])

    def cell(self, tool: str) -> str:
        if not (verdict := self.verdicts.get(tool)):
            return "-"
        if self.fault == HEALTHY:
            verdict = {FOUND: "ALARM", MISSED: "passed"}.get(verdict, verdict)
        return f"{verdict}, {self.seconds[tool]:.0f} s"


def progress(folder: Path) -> list[Record]:
    """Returns the states that a search has recorded so far."""
    record = folder / "events.jsonl"
    whole_lines = record.read_text().split("\n")[:-1] if record.exists() else []
    events = map(json.loads, whole_lines)
    return [event["check"] for event in events if event["event"] == "check_advanced"]


class Trial:
    """One wrapper, built once, and the tools that are run on it."""

    def __init__(self, options: argparse.Namespace, source: Path) -> None:
        self.options, self.source = options, source.read_text()
        self.env = dict(os.environ)
        flags = ("-O2", "-shared", source, "-o")
        if nccl := options.nccl:
            self.wrapper = options.out / "libnccl.so.9"
            self.compiler = ["nvcc", f"-I{nccl.parents[1] / 'include'}"]
            self.libraries = [f"-L{nccl.parent}", "-Xlinker", f"--no-as-needed,-l:{nccl.name}"]
            self.libraries += ["-Xlinker", f"-rpath={nccl.parent}", "-ldl", "-lpthread"]
            self.env["LD_LIBRARY_PATH"] = f"{nccl.parent}:{os.environ.get('LD_LIBRARY_PATH', '')}"
            self.env |= {"NCCL_SOCKET_IFNAME": "lo", "NCCL_TESTS_DEVICE": "0"}
            if (together := options.nccl_tests_gpus) > 1:
                self.env |= plan_sharing("nccl", (2, 30, 3), together, one_host=True).defaults
            build = [*self.compiler, "-Xcompiler", "-fPIC"]
        else:
            self.wrapper = options.out / "libplanted.so"
            self.compiler, self.libraries = [str(PROGRAMS / "mpicc")], []
            build = [*self.compiler, "-fPIC", "-pthread"]
        subprocess.run([*build, *flags, self.wrapper, *self.libraries], check=True)

    def start(self, fault: str, log: str, *command: object) -> subprocess.Popen:
        limited = ["timeout", "--kill-after=10", str(self.options.limit), *map(str, command)]
        env = {**self.env, "PLANTED": fault}
        with (self.options.out / fault / f"{log}.log").open("a") as file:
            return subprocess.Popen(
                limited, env=env, stdin=subprocess.DEVNULL, stdout=file, stderr=file
            )

    def run(self, fault: str, log: str, *command: object) -> int:
        return self.start(fault, log, *command).wait()

    def ringcheck(self, fault: str, tool: str, *arguments: object) -> subprocess.Popen:
        common = ["--library", self.wrapper, "--out", self.options.out / fault / tool]
        common += shlex.split(self.options.ringcheck_args)
        return self.start(fault, tool, sys.executable, "-m", "ringcheck", tool, *arguments, *common)

    def check(self, row: Row) -> str:
        folder = self.options.out / row.fault / "check"
        began = time.perf_counter()
        own = ("--seconds", self.options.seconds, *shlex.split(self.options.check_args))
        search = self.ringcheck(row.fault, "check", *own)
        judged, has_ended = 0, False
        while not has_ended:
            with contextlib.suppress(subprocess.TimeoutExpired):
                search.wait(0.5 if self.options.stop_when_found else None)
            has_ended = search.returncode is not None
            row.seconds["check"] = time.perf_counter() - began  # without the reproducers
            states = progress(folder)
            faults = states[-1]["faults"] if states else []
            row.listed = str(len(faults))
            for fault in faults[judged:]:
                if self.is_planted(row, folder, fault, states):
                    search.terminate()
                    search.wait()
                    if row.reproducer == PASSES_FAULTY:  # the search may have moved GPU memory
                        row.reproducer = self.reproduce(row.fault, folder, fault)
                    return FOUND
            judged = len(faults)
        status = search.returncode
        row.line = f"({states[-1]['calls'] if states else 0:,} calls, exit status {status})"
        return MISSED if status == 0 or faults else NO_VERDICT

    def is_planted(self, row: Row, folder: Path, fault: Record, states: list[Record]) -> bool:
        outcome = self.reproduce(row.fault, folder, fault)
        if outcome == FAILS_HEALTHY and row.fault != HEALTHY:
            row.unplanted.append(fault["summary"])
            return False
        first = next(state for state in states if len(state["faults"]) >= fault["number"])
        row.search_seconds = f"{first['seconds']:.1f}"
        row.reproducer, row.line = outcome, fault["summary"]
        return True

    def reproduce(self, planted: str, folder: Path, fault: Record) -> str:
        source = folder / Path(fault["reproducer"]).name
        log, binary = source.stem, folder.with_name(source.stem)
        if self.run(planted, log, *self.compiler, source, "-o", binary, *self.libraries):
            return "does not build"
        ranks = fault["program"]["ranks"]
        launcher = [] if self.options.nccl else [PROGRAMS / "mpiexec", "-n", ranks]
        faulty = self.run(planted, log, *launcher, "env", f"LD_PRELOAD={self.wrapper}", binary)
        if faulty == REPRODUCER_CANNOT_START:
            return "cannot start"
        if self.run(planted, log, *launcher, binary):
            return FAILS_HEALTHY
        return "right" if faulty else PASSES_FAULTY

    def collectives(self, fault: str) -> list[str]:
        """Returns those that the benchmarks run. A fault outside any gets the all-reduce."""
        if not self.options.own_collective:
            return list(COLLECTIVES)
        before = self.source.partition(f'PLANTED("{fault}")')[0] if fault != HEALTHY else ""
        function = "".join(re.findall(r"^ncclResult_t nccl(\w+)", before, re.MULTILINE)[-1:])
        names = {name.replace("_", ""): name for name in COLLECTIVES} | {"recv": "sendrecv"}
        return [names.get(function.lower(), "all_reduce")]

    def bench(self, row: Row) -> str:
        names = self.collectives(row.fault) if self.options.own_collective else ["all"]
        everything = (*names, "--op", "all", "--dtype", "all", "--iters", 1, "--timeout", 20)
        sizes = ("--max-bytes", self.options.max_bytes, "--step-factor", self.options.step_factor)
        status = self.ringcheck(row.fault, "bench", *everything, *sizes).wait()
        if "[wrong_library]" in (self.options.out / row.fault / "bench.log").read_text():
            return NO_VERDICT
        return {0: MISSED, 1: FOUND}.get(status, NO_VERDICT)

    def nccl_tests(self, row: Row) -> str:
        """Stops at the first failure. Every type is summed, and floats get every operation."""
        flags = ["-g", self.options.nccl_tests_gpus, "-n", 1, "-w", 0, "-b", 8]
        flags += ["-e", self.options.max_bytes, "-f", self.options.step_factor]
        names = self.collectives(row.fault)
        runs = [(name, "all", "sum") for name in names]
        runs += [(name, "float", "all") for name in names if COLLECTIVES[name].reduces]
        for name, dtype, op in runs:
            binary = self.options.nccl_tests / f"{name}_perf"
            if not binary.exists():
                return NO_VERDICT
            rank = [f"LD_PRELOAD={self.wrapper}", binary, *flags, "-d", dtype, "-o", op]
            command = ["env", *rank]
            if self.options.nccl_tests_ranks > 1:
                command = ["mpirun", "--allow-run-as-root", "--bind-to", "none"]
                for index in range(self.options.nccl_tests_ranks):
                    command += ["-n", 1, "env", f"NCCL_HOSTID=host{index}", *rank, ":"]
                command.pop()
            if status := self.run(row.fault, "nccl-tests", *command):
                return NO_VERDICT if status == STOPPED else FOUND
        return MISSED

    def row(self, fault: str) -> Row:
        (self.options.out / fault).mkdir()
        row = Row(fault)
        for tool, method in zip(TOOLS, (self.check, self.bench, self.nccl_tests), strict=True):
            if tool in self.options.tools:
                began = time.perf_counter()
                row.verdicts[tool] = method(row)
                row.seconds.setdefault(tool, time.perf_counter() - began)
        return row


def absolute(text: str) -> Path:
    return Path(text).absolute()


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("faults", nargs="*", help="by default the healthy control and every fault")
    add("--nccl", type=absolute, help="a real libnccl.so.2, with nccl.h in ../include")
    add("--nccl-tests", type=absolute, help="a folder of *_perf binaries")
    add("--nccl-tests-ranks", type=int, default=1, help="more than 1 needs Open MPI builds")
    add("--nccl-tests-gpus", type=int, default=1, help="ranks in each of its processes")
    add("--tool", action="append", choices=TOOLS, dest="tools", help="run only this; repeatable")
    add("--seconds", default="10", help="of search")
    add("--stop-when-found", action="store_true", help="end each search at the planted fault")
    add("--own-collective", action="store_true", help="benchmark only the NCCL call at fault")
    add("--max-bytes", default="1M", help="for bench and nccl-tests")
    add("--step-factor", default="2", help="for bench and nccl-tests")
    add("--ringcheck-args", default="--ranks 2", help="for check and bench")
    add("--check-args", default="", help="for check alone")
    add("--limit", type=int, default=300, help="seconds that one command may take")
    add("--jobs", type=int, default=1, help="faults that are tried at once")
    add("--out", type=absolute, help="a new folder for the runs and logs")
    return parser


def main() -> None:
    parser = make_parser()
    options = parser.parse_args()
    source = Path(__file__).with_name("planted_nccl.c" if options.nccl else "planted_mpi.c")
    known = [HEALTHY, *dict.fromkeys(re.findall(r'PLANTED\("(\w+)"\)', source.read_text()))]
    if not set(options.faults) <= set(known):
        parser.error(f"the faults are {', '.join(known)}")
    options.tools = options.tools or TOOLS[: 3 if options.nccl_tests else 2]
    if "nccl-tests" in options.tools and not (options.nccl and options.nccl_tests):
        parser.error("nccl-tests needs --nccl and --nccl-tests")
    if options.own_collective and not options.nccl:
        parser.error("--own-collective needs --nccl")
    options.out = options.out or Path(tempfile.mkdtemp(prefix="planted-"))
    options.out.mkdir(parents=True, exist_ok=True)
    trial = Trial(options, source)
    print(COLUMNS.format("fault", *TOOLS, "search s", "listed", "reproducer", "check says"))
    planted = []
    with ThreadPoolExecutor(options.jobs) as pool:
        for row in pool.map(trial.row, options.faults or known):
            print(row, flush=True)
            if row.fault != HEALTHY:
                planted.append(row)
    for tool in options.tools:
        times = [row.seconds[tool] for row in planted if row.verdicts[tool] == FOUND]
        how_soon = f", in a median of {median(times):.1f} s" if times else ""
        print(f"{tool} found {len(times)} of {len(planted)}{how_soon}")
    print(f"The runs and logs are in {options.out}")


if __name__ == "__main__":
    main()
