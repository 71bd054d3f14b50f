"""Benchmarks in the allocations that people ask a real Slurm for, with GPUs as its resources."""

import shlex

import pytest

from ringcheck.launch.slurm_shares import read_granted_gpus, requested_gpus
from support.bench import assert_all_right, bench, only_error
from support.clusters import gpu_bench, hosts_of
from support.needs import ROOT

pytestmark = pytest.mark.xdist_group("hosts")

RECORDED = ROOT / "tests" / "recorded" / "perf"
# Named, since Slurm would pass over a node on which the last test's job is still ending.
TWO = "-N2 --nodelist=h1,h2"


@pytest.mark.parametrize(
    ("request_", "flags", "expected"),
    [
        (f"{TWO} --gpus-per-node=2", ("--env", "DOUBLE_PARTITIONS=2"), "h1 h1 h2 h2"),
        (f"{TWO} --gres=gpu:2", ("--ranks-per-process", 2), "h1 h1 h2 h2"),
        (f"{TWO} --ntasks-per-node=1 --gpus-per-task=2", (), "h1 h1 h2 h2"),
        (f"{TWO} --gpus=3", (), "h1 h1 h2"),
        ("-N3 --gpus=4", ("--nodes", 2), "h1 h1 h2"),
    ],
)
def test_each_gpu_of_an_allocation_gets_a_rank(hosts, request_, flags, expected):
    result = gpu_bench(*flags, **hosts.inside(*request_.split()))
    assert_all_right(result, len(expected.split()), ("all_reduce",))
    assert hosts_of(result) == expected


@pytest.mark.parametrize(("gpus", "expected"), [(3, "h1 h1 h2"), (4, "h1 h1 h2 h2")])
def test_each_gpu_gets_a_rank_from_within_a_step(hosts, gpus, expected):
    shell = ("sh", "-c", '[ "$SLURM_PROCID" != 0 ] || exec "$@"', "sh")  # as `srun --pty bash`
    step = (*hosts.inside()["prefix"], "srun", *TWO.split(), f"--gpus={gpus}", *shell)
    result = gpu_bench(prefix=step)
    assert_all_right(result, gpus, ("all_reduce",))
    assert hosts_of(result) == expected


@pytest.fixture
def binaries(script):
    """The flags for an all_reduce_perf of two ranks, which needs to see both GPUs."""
    table = (RECORDED / "wrong.log").read_text().partition("\n .. vm")[0]
    table = table.replace("       6", "       0").replace("8 FAILED", "0 OK")
    script(
        "bin/all_reduce_perf",
        f'[ "$1" = --help ] && exec cat {RECORDED}/usage.log\n'
        '[ "$ROCR_VISIBLE_DEVICES" = 0,1 ] || exit 2\n'  # the real ones pick by local rank
        f'[ "$SLURM_PROCID" = 1 ] || printf %s {shlex.quote(table)}',
    )
    return ("--bin-dir", "bin", "--min-bytes", "4K", "--max-bytes", "2M", "--step-factor", 8)


def test_binaries_that_share_a_node_against_the_request_fail(hosts, binaries):
    crowd = "--launcher-args=--nodes 1 --ntasks-per-node 2 --gres=gpu:2"
    result = bench(*binaries, "--nodes", 2, "--ranks", 2, crowd, expect=1, **hosts.inside())
    assert only_error(result)["code"] == "missing_hosts"


@pytest.mark.parametrize("allocated", [True, False])
def test_binaries_see_all_gpus_of_their_node_though_each_task_has_one(hosts, binaries, allocated):
    request = ("--ntasks-per-node=2", "--gpus-per-task=1")
    flags = binaries
    if not allocated:
        flags += ("--nodes", 1, "--ranks", 2, "--launcher-args", " ".join(request))
    inside = hosts.inside("-N1", *request) if allocated else hosts.inside()
    assert bench(*flags, env={"NUM_GPUS": ""}, **inside)["benchmarks"][0]["ranks"] == 2


def test_the_gpus_of_a_job_are_read_in_each_spelling():
    description = """
     Nodes=a[1-2] CPU_IDs=0-7 Mem=1 GRES=gpu:a100:2(IDX:0,3),gpu:1g.5gb:1(IDX:4),nic:2(IDX:0-1)
     Nodes=b CPU_IDs=0 Mem=1 GRES=gpu(CNT:4),gpumem:9(IDX:0)
     Nodes=c CPU_IDs=0 Mem=1 GRES=
    """
    assert read_granted_gpus(description) == {"a1": 3, "a2": 3, "b": 4, "c": 0}
    per_task = {"SLURM_GPUS_PER_TASK": "h100:2", "SLURM_TASKS_PER_NODE": "2(x2),1"}
    assert requested_gpus(per_task, "abc") == {"a": 4, "b": 4, "c": 2}
    assert requested_gpus({"SLURM_GPUS": "6"}, "abc") == dict.fromkeys("abc", 2)
    assert requested_gpus({"SLURM_GPUS": "4"}, "abc") == {}
