"""The engine across the nodes of a real Slurm cluster."""

import signal
from pathlib import Path

import pytest

from support.bench import assert_all_right, bench, only_error
from support.cli import read_result, start_ringcheck, wait_until
from support.slurm import slurm_cluster

pytestmark = pytest.mark.xdist_group("slurm")

FEW_SIZES = ("--min-bytes", "1K", "--max-bytes", "64K", "--step-factor", 64, "--iters", 2)


@pytest.fixture(scope="module")
def cluster():
    with slurm_cluster(2) as running:
        yield running


def hosts(result):
    return [rank["host"] for rank in result["jobs"][0]["ranks"]]


def test_an_allocation_is_used_unasked(cluster):
    result = bench(*FEW_SIZES, **cluster.inside("--nodes", 2))
    assert_all_right(result, 2, ("all_reduce",))
    assert hosts(result) == ["n1", "n2"]


def test_gpu_ranks_need_no_mpi_and_follow_an_uneven_host_file(cluster, rccl):
    Path("hosts").write_text("n2:2\nn1:1\n")
    result = bench(
        *rccl, "--launcher", "srun", "--hostfile", "hosts", *FEW_SIZES, **cluster.inside()
    )
    assert_all_right(result, 3, ("all_reduce",))
    assert hosts(result) == ["n2", "n2", "n1"]


def test_a_wrong_mpi_plugin_is_diagnosed(cluster):
    arguments = ("--launcher", "srun", "--launcher-args", "--mpi=none --nodes 2")
    finding = only_error(bench(*arguments, expect=1, **cluster.inside()))
    assert finding["code"] == "separate_jobs"
    assert "--mpi=pmi2" in finding["advice"]


def test_ctrl_c_leaves_no_job(cluster):
    arguments = ("--launcher", "srun", "--max-bytes", 8, "--cycles", 10**6, "--out", "run")
    with start_ringcheck("bench", *arguments, **cluster.inside()) as process:
        events = Path("run/events.jsonl")
        wait_until(lambda: events.exists() and "row_measured" in events.read_text(), 90)
        assert cluster.jobs()
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert (process.returncode, read_result("run")["verdict"]) == (130, "interrupted")
    wait_until(lambda: not cluster.jobs())
