"""How fast `ringcheck explain` reads, beside a bare Python loop that loads the same files.

python benchmarks/readers.py [--megabytes 1000] [--files 1000] [--ranks 1024]
"""

import argparse
import json
import os
import pickle
import re
import shutil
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
import json, pathlib, pickle, sys
top = pathlib.Path(sys.argv[1])
for path in sorted(top.iterdir()) if top.is_dir() else [top]:
    {}
"""
PEERS = {
    "log": 'sum("NCCL WARN" in line for line in path.open())',
    "pickle": "pickle.loads(path.read_bytes())",
    "JSON": "json.loads(path.read_bytes())",
}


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


def dump(rank: int, ranks: int, absent: int) -> dict[str, object]:
    """2,000 calls with 20 frames each, in groups of 8 and across them. One rank stops early."""
    row, column = divmod(rank, 8)
    groups = {"0": range(ranks), f"1{row}": range(row * 8, row * 8 + 8)}
    groups[f"2{column}"] = range(column, ranks, 8)
    frames = [{"name": f"f{n}", "filename": f"/srv/m{n}.py", "line": n} for n in range(20)]
    calls = 1998 if rank == absent else 1999 if row == absent // 8 else 2000
    entries = []
    for call in range(calls):
        role, is_done = 1 + call % 2, call < calls - 1 or rank == absent
        entries.append(
            {
                "frames": list(frames),
                "record_id": call,
                "pg_id": role,
                "process_group": (list(groups)[role], "undefined"),
                "thread_name": "python3",
                "thread_id": "139689691275584",
                "collective_seq_id": call // 2 + 1,
                "p2p_seq_id": 0,
                "op_id": call // 2 + 1,
                "profiling_name": "nccl:all_reduce",
                "time_created_ns": 1798350120802356197 + call,
                "input_sizes": [[4096, call]],
                "input_dtypes": ["Float"],
                "output_sizes": [[4096, call]],
                "output_dtypes": ["Float"],
                "state": "completed" if is_done else "scheduled",
                "time_discovered_started_ns": None,
                "time_discovered_completed_ns": 1798350120902356197 + call if is_done else None,
                "retired": is_done,
                "timeout_ms": 600000,
                "is_p2p": False,
            }
        )
    config = {name: {"ranks": str(list(members))} for name, members in groups.items()}
    return {"version": "2.10", "pg_config": config, "entries": entries}


def measure_dumps(folder: Path, ranks: int) -> None:
    absent = ranks // 3
    for form in "pickle", "JSON":
        (folder / form).mkdir()
        for rank in range(ranks):
            own = dump(rank, ranks, absent)
            if form == "JSON":  # PyTorch writes no frames there
                own["entries"] = [{**entry, "frames": []} for entry in own["entries"]]
            data = pickle.dumps(own, 2) if form == "pickle" else json.dumps(own).encode()
            (folder / form / f"trace_{rank}").write_bytes(data)
        output = measure(
            f"{ranks} dumps, {form}", folder / form, "--json", status=1, peer=PEERS[form]
        )
        (job,) = json.loads(output)["jobs"]
        if job["cause"]["ranks"] != [absent]:
            sys.exit(f"rank {absent} is at fault, but the cause is {job['cause']}")
        shutil.rmtree(folder / form)


def run(*argv: str | Path, status: int = 0) -> tuple[float, float, float, bytes]:
    """Seconds on the clock and on the CPU, the peak memory in MB, and the output."""
    with tempfile.TemporaryFile() as output:
        began = time.perf_counter()
        process = subprocess.Popen([sys.executable, *argv], stdout=output)
        _, ended, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if os.waitstatus_to_exitcode(ended) != status:
            sys.exit(f"{argv} ended with wait status {ended}")
        output.seek(0)
        return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3, output.read()


def measure(name: str, path: Path, *flags: str, status: int = 0, peer: str = PEERS["log"]) -> bytes:
    size = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path])) / 1e6
    _, peer_cpu, _, _ = run("-c", PEER.format(peer), path)
    seconds, cpu, memory, output = run("-m", "ringcheck", "explain", *flags, path, status=status)
    print(
        f"{name:28}{size:7.0f} MB{seconds:7.2f} s ({cpu:.2f} on the CPU){size / cpu:6.0f} MB/s"
        f"{memory:5.0f} MB peak{cpu / peer_cpu:6.1f} x the bare loop's {peer_cpu:.2f} s",
        flush=True,
    )
    return output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--ranks", type=int, default=1024)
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
        measure_dumps(Path(scratch), options.ranks)


if __name__ == "__main__":
    main()
