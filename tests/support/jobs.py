"""A model of a PyTorch job on GPUs, which writes the logs and the dumps that a hang leaves.

Its wordings and fields are those of the jobs in tests/recorded/jobs.
"""

import json
import pickle
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from ringcheck.explain.jobs import JobReader
from ringcheck.results.find import find_sources
from ringcheck.results.read import explained, read_each

_TORCH = "/opt/venv/lib/python3.12/site-packages/torch/distributed/distributed_c10d.py"


def jobs_of(*paths):
    reader, sources = JobReader(), find_sources(map(str, paths), run_logs="all")
    return reader.jobs(list(explained(read_each(sources, [], reader.read_file))))


def cause_of(*paths):
    (job,) = jobs_of(*paths)
    return job.cause


def write(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text if isinstance(text, str) else "\n".join(text) + "\n")
    return folder


def timeout(rank, number=7, op="ALLREDUCE", elements=4096, in_group=None):
    return (
        f"[rank{rank}]:[E1227 05:42:12.555564689 ProcessGroupNCCL.cpp:689] "
        f"[Rank {rank if in_group is None else in_group}] Watchdog caught collective operation "
        f"timeout: WorkNCCL(SeqNum={number}, OpType={op}, NumelIn={elements}, "
        f"NumelOut={elements}, Timeout(ms)=12000) ran for 12013 milliseconds before timing out."
    )


def torchrun_end(ranks, failed, status=-6, host="n1", first_pid=700):
    """What torchrun prints on a host that has these ranks."""
    pids = {rank: first_pid + local for local, rank in enumerate(ranks)}
    local = list(ranks).index(failed)
    agent = "1227 05:42:35.106000 647 torch/distributed/elastic/multiprocessing/api.py:1012]"
    return [
        *(
            f"W{agent} Sending process {pids[r]} closing signal SIGTERM"
            for r in pids
            if r != failed
        ),
        f"E{agent} failed (exitcode: {status}) local_rank: {local} (pid: {pids[failed]}) of binary",
        "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ",
        "Root Cause (first observed failure):",
        "[0]:",
        "  time      : 2026-12-27_05:42:35",
        f"  host      : {host}",
        f"  rank      : {failed} (local_rank: {local})",
        f"  exitcode  : {status} (pid: {pids[failed]})",
    ]


class Op(NamedTuple):
    role: int  # 0 for the world, 1 for neighbours, 2 for the ranks at one place among those
    name: str = "all_reduce"
    elements: int = 4096
    line: int = 30


def steps(count=6):
    return [Op(1, line=31), Op(2, "all_gather_base", line=32), Op(0, elements=1, line=33)] * count


class Job:
    """Each rank runs its program. Its GPU takes the calls in order; it queues `ahead` more."""

    def __init__(self, programs, width=2, ahead=0):
        self.programs, self.width, self.size = programs, width, len(programs)
        self.numbers = [self._numbered(program) for program in programs]
        self.done = [0] * self.size
        while any(map(self._finish_call, range(self.size))):
            pass
        self.queued = [
            min(len(p), at + 1 + ahead) for p, at in zip(programs, self.done, strict=True)
        ]

    def group(self, rank, role):
        """Its name and its members."""
        row, column = divmod(rank, self.width)
        return (
            ("0", range(self.size)),
            (str(1 + row), range(row * self.width, (row + 1) * self.width)),
            (str(1 + self.size // self.width + column), range(column, self.size, self.width)),
        )[role]

    def _numbered(self, program):
        counts = Counter()
        return [counts.update([op.role]) or counts[op.role] for op in program]

    def _current(self, rank):
        at = self.done[rank]
        return (*self.programs[rank][at][:3], self.numbers[rank][at]) if self.waits(rank) else None

    def waits(self, rank):
        return self.done[rank] < len(self.programs[rank])

    def _finish_call(self, rank):
        call = self._current(rank)
        members = self.group(rank, call[0])[1] if call else ()
        if not call or any(self._current(member) != call for member in members):
            return False
        for member in members:
            self.done[member] += 1
        return True

    def status(self, rank, role):
        """The numbers of the last call that it queued there, and of the last that finished."""
        program = self.programs[rank]
        ends = self.queued[rank], self.done[rank]
        return [sum(op.role == role for op in program[:end]) or -1 for end in ends]

    def dump(self, rank):
        entries = [
            {
                "frames": [
                    {"name": op.name, "filename": _TORCH, "line": 3068},
                    {"name": "step", "filename": "/srv/train.py", "line": op.line},
                ],
                "pg_id": op.role,
                "process_group": (self.group(rank, op.role)[0], "undefined"),
                "collective_seq_id": self.numbers[rank][at],
                "profiling_name": f"nccl:{op.name}",
                "input_sizes": [[op.elements]],
                "input_dtypes": ["Float"],
                "state": "completed" if at < self.done[rank] else "scheduled",
                "retired": at < self.done[rank],
                "is_p2p": False,
            }
            for at, op in enumerate(self.programs[rank][: self.queued[rank]])
        ]
        groups = dict(self.group(rank, role) for role in range(3))
        keys = "last_enqueued_collective", "last_completed_collective"
        return {
            "version": "2.10",
            "pg_config": {name: {"ranks": str(list(ranks))} for name, ranks in groups.items()},
            "pg_status": {
                str(role): dict(zip(keys, self.status(rank, role), strict=True))
                for role in range(3)
            },
            "entries": entries,
        }

    def log(self, signals=True):
        """With `signals`, each rank also tells its status as it is asked for its dump."""
        lines = []
        waiting = list(filter(self.waits, range(self.size)))
        for rank in waiting:
            role, name, elements, number = self._current(rank)
            group, members = self.group(rank, role)
            own, (queued, done) = members.index(rank), self.status(rank, role)
            lines += [
                timeout(rank, number, name.upper().replace("ALL_", "ALL"), elements, own),
                f"[rank{rank}]:[E1227 05:42:12.555889079 ProcessGroupNCCL.cpp:2303] [PG ID {role} "
                f"PG GUID {group} Rank {own}]  failure detected by watchdog at work sequence id: "
                f"{number} PG status: last enqueued work: {queued}, last completed work: {done}",
            ]
        for rank in range(self.size if signals and waiting else 0):
            queued, done = self.status(rank, 0)
            lines.append(
                f"[rank{rank}]:[E1227 05:42:22.202671513 ProcessGroupNCCL.cpp:1914] [PG ID 0 PG "
                f"GUID 0(default_pg) Rank {rank}] Received a dump signal due to a collective "
                f"timeout from  rank 3 and we will try our best to dump the debug info. Last "
                f"enqueued NCCL work: {queued}, last completed NCCL work: {done}.This is most"
            )
        return lines + (torchrun_end(range(self.size), waiting[0]) if waiting else ["done"])

    def debug_log(self, rank):
        """With NCCL_DEBUG_SUBSYS=INIT,COLL."""
        origin = f"n1:{700 + rank}:{700 + rank} [{rank}] NCCL INFO"
        lines = []
        for role in range(3):
            name, members = self.group(rank, role)
            lines.append(
                f"{origin} ncclCommInitRank comm 0x{role}0 rank {members.index(rank)} nranks "
                f"{len(members)} cudaDev {rank} nvmlDev {rank} busId {rank + 1:x}000 commId "
                f"0xc{name} - Init COMPLETE"
            )
        for op, number in zip(
            self.programs[rank][: self.queued[rank]], self.numbers[rank], strict=False
        ):
            name = op.name.removesuffix("_base").title().replace("_", "")
            lines.append(
                f"{origin} {name}: opCount {number - 1:x} sendbuff 0x7f00 recvbuff 0x7f00 count "
                f"{op.elements} datatype 7 op 0 root 0 comm 0x{op.role}0 "
                f"[nranks={len(self.group(rank, op.role)[1])}] stream (nil)"
            )
        return lines

    def write(self, folder, sources):
        """`sources` has some of the words log, short, pickle, json and debug."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        words = sources.split()
        if "log" in words or "short" in words:
            write(folder, {"job.log": self.log(signals="log" in words)})
        for rank in range(self.size):
            if "pickle" in words:
                Path(folder, f"trace_{rank}").write_bytes(pickle.dumps(self.dump(rank), 2))
            if "json" in words:
                Path(folder, f"trace_{rank}.json").write_text(json.dumps(self.dump(rank)))
            if "debug" in words:
                write(folder, {f"nccl.n1.{700 + rank}.log": self.debug_log(rank)})
        return folder
