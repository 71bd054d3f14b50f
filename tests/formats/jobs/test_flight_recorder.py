import gzip
import json
import os
import pickle
import random
import subprocess
import sys
from pathlib import Path

import pytest

from support.cli import in_process
from support.jobs import Job, cause_of, jobs_of, steps
from support.needs import python_packages

HUNG = Job([steps()[: 9 if rank == 2 else None] for rank in range(4)])
GLOO_JOB = """
import datetime, os, sys, time, traceback
import torch, torch.distributed as dist
from torch._C._distributed_c10d import _dump_fr_trace, _dump_fr_trace_json

def work(rank):
    dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=4)
    rows = [dist.new_group(ranks) for ranks in ([0, 1], [2, 3])]
    columns = [dist.new_group(ranks) for ranks in ([0, 2], [1, 3])]
    for step in range(4):
        if step == 3 and rank == 3:
            return
        for group in rows[rank // 2], columns[rank % 2]:
            call = dist.all_reduce(torch.ones(8), group=group, async_op=True)
            call.wait(datetime.timedelta(seconds=2 if step == 3 else 60))

for rank in range(4):
    if os.fork() == 0:
        try:
            work(rank)
        finally:
            open(f"pickle/_dump_{rank}", "wb").write(_dump_fr_trace())
            open(f"json/_dump_{rank}.json", "wb").write(_dump_fr_trace_json())
            while len(os.listdir("json")) < 4:
                time.sleep(0.05)
            os._exit(0)
for rank in range(4):
    os.wait()
"""


class Code:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def save(encode, name="trace_{}", change=lambda dump: dump):
    Path("job").mkdir(exist_ok=True)
    for rank in range(4):
        Path("job", name.format(rank)).write_bytes(encode(change(HUNG.dump(rank))))
    return "job"


def test_the_dumps_of_a_real_job_with_sub_groups_name_its_absent_rank():
    python_packages("torch")
    for folder in "pickle", "json":
        Path(folder).mkdir()
    Path("job.py").write_text(GLOO_JOB)
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "TORCH_FR_BUFFER_SIZE": "100"}
    subprocess.run([sys.executable, "job.py"], env=env, check=True, timeout=120)
    assert cause_of("json").ranks == cause_of("pickle").ranks == (3,)
    assert "job.py:14 in work" in cause_of("pickle").message


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("trace_{}.pkl", lambda dump: pickle.dumps(dump, 5)),
        ("trace_{}.pickle.gz", lambda dump: gzip.compress(pickle.dumps(dump, 2))),
        ("rank{}.json", lambda dump: json.dumps(dump, indent=2, sort_keys=True).encode("utf-16")),
        ("fr-{}.json.gz", lambda dump: gzip.compress(json.dumps(dump).encode())),
    ],
)
def test_a_dump_reads_alike_however_it_was_saved(name, encode):
    assert cause_of(save(encode, name)).ranks == (2,)


@pytest.mark.parametrize("protocol", [2, 5])
def test_the_code_of_a_pickle_is_never_run(protocol):
    folder = save(lambda dump: pickle.dumps(dump | {"more": Code()}, protocol))
    assert "it holds code" in in_process("explain", folder, expect=1).stdout
    assert not Path("ran").exists()


def test_a_damaged_dump_is_reported_and_never_raises():
    whole, chance = pickle.dumps(HUNG.dump(0), 2), random.Random(1)
    Path("trace_0").write_bytes(whole[:-40])
    assert cause_of("trace_0").code == "unreadable_file"
    Path("trace_0").write_bytes(whole[:-1] + b"r\xff\xff\xff\x7f.")  # asks for 32 GB
    assert cause_of("trace_0").code == "unreadable_file"
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[chance.randrange(60, len(whole))] = chance.randrange(256)
        Path("trace_0").write_bytes(damaged)
        assert not jobs_of("trace_0")[0].is_healthy


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("trace_{}_copy", dict, "name gives its rank"),
        ("trace_{}", lambda dump: dump | {"entries": []}, "holds no calls"),
    ],
)
def test_a_dump_that_cannot_be_compared_gives_no_verdict(name, change, words):
    assert words in in_process("explain", save(pickle.dumps, name, change), expect=3).stdout


def test_a_receive_that_nobody_sends_to_names_the_sender():
    healthy = Job([steps() for _ in range(4)])
    Path("job").mkdir()
    for rank, name in enumerate((None, None, "nccl:recv 2<-1", "nccl:recv 3<-2")):
        dump = healthy.dump(rank)
        waiting = {"profiling_name": name, "is_p2p": True, "state": "started", "retired": False}
        dump["entries"] += [dump["entries"][-1] | waiting] if name else []
        Path(f"job/trace_{rank}").write_bytes(pickle.dumps(dump))
    assert cause_of("job").ranks == (1,)
