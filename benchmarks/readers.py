"""How fast `ringcheck explain` reads, beside a bare Python loop over the same lines.

python benchmarks/readers.py [--megabytes 1000] [--files 1000]
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

RECORDED = Path(__file__).parents[1] / "tests" / "recorded"
LAUNCH = (RECORDED / "nccl2.30_one_host" / "search.log").read_text()
PEER = """
import pathlib, sys
top = pathlib.Path(sys.argv[1])
for path in sorted(top.iterdir()) if top.is_dir() else [top]:
    with path.open() as file:
        sum("NCCL WARN" in line for line in file)
"""


def launches(turn: int) -> str:
    """Whole launches, each with its table, and with process and communicator ids of its own."""
    text = re.sub(r"vm:(\d+):", rf"vm:{turn}\1:", LAUNCH)
    return text.replace("commId 0x", f"commId 0x{turn:x}")


def training(turn: int) -> str:
    """A job that logs every call, with timestamps: no two lines are alike."""
    lines = [LAUNCH] if turn == 0 else []
    for call in range(turn * 1000, (turn + 1) * 1000):
        stamp = f"2026-08-06T14:10:20.{call:09d}Z"
        origin = f"{stamp} node{call % 4}:{7000 + call % 32}:{7000 + call % 32} [{call % 8}]"
        lines.append(
            f"{origin} NCCL INFO AllReduce: opCount {call:x} sendbuff 0x7f3a{call:08x} recvbuff "
            f"0x7f3b{call:08x} count 262144 datatype 7 op 0 root 0 comm 0x55d382956b10 "
            "[nranks=32] stream 0x55d38284dd80\n"
            f"{origin} NCCL INFO AllReduce: {4096 << call % 16} Bytes -> Algo RING proto LL "
            "channel{Lo..Hi}={0..3}\n"
        )
        if call % 50 == 0:
            lines.append(f"{stamp} step {call} loss {1 / (call + 1):.5f}\n")
    return "".join(lines)


def write_log(path: Path, piece: Callable[[int], str], megabytes: int) -> None:
    with path.open("w") as file:
        for turn in count():
            file.write(piece(turn))
            if file.tell() >= megabytes * 1e6:
                return


def write_results(folder: Path, files: int) -> None:
    """Tables of the usual length: 31 sizes, from 8 B to 8 GiB."""
    lines = (RECORDED / "perf" / "cycles.log").read_text().splitlines(keepends=True)
    head = "".join(lines[:12]).replace("step: 16", "step: 2")
    head = head.replace("minBytes 4096 maxBytes 1048576", f"minBytes 8 maxBytes {8 << 30}")
    folder.mkdir()
    for number in range(files):
        rows = []
        for size in (8 << power for power in range(31)):
            took = 12 + number / 100 + size / 2e5
            half = f"{took:9.1f}{size / took / 1e3:8.2f}{size / took / 1e3:8.2f}{0:8}"
            rows.append(f"{size:12}{size // 4:14}     float     sum      -1{half}{half}\n")
        text = head.replace("8056 on         vm", "8056 on        vm2") + "".join(rows + lines[21:])
        (folder / f"{number}.log").write_text(text)


def run(*argv: str | Path) -> tuple[float, float, float]:
    """Seconds on the clock and on the CPU, and the peak memory in MB."""
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *argv], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{argv} ended with wait status {status}")
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3


def measure(name: str, path: Path, *flags: str) -> None:
    size = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path])) / 1e6
    peer, _, _ = run("-c", PEER, path)
    seconds, cpu, memory = run("-m", "ringcheck", "explain", *flags, path)
    print(
        f"{name:28}{size:7.0f} MB{seconds:7.2f} s ({cpu:.2f} on the CPU){size / seconds:6.0f} MB/s"
        f"{memory:5.0f} MB peak{seconds / peer:6.1f} x the line loop's {peer:.2f} s",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--files", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        log, results = Path(scratch, "debug.log"), Path(scratch, "results")
        write = partial(write_log, log, megabytes=options.megabytes)
        for piece in launches, training:
            write(piece)
            measure(f"debug log of {piece.__name__}", log, "--json")
        write_results(results, options.files)
        measure(f"{options.files} result files", results)
        measure(f"{options.files} result files, JSON", results, "--json")


if __name__ == "__main__":
    main()
