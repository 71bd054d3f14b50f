"""Suites across the nodes of a real Slurm cluster."""

import signal

import pytest

from support.bench import bench
from support.cli import read_result, ringcheck, start_ringcheck, wait_until
from support.frameworks import noted_pids
from support.ranks import mpi_gtest, write_tests
from support.slurm import slurm_cluster

pytestmark = pytest.mark.xdist_group("ranks on slurm")

WAITS_FOR_THE_OTHER_NODE = """
import os, time, pathlib, pytest
@pytest.mark.parametrize("n", range(2))
def test_side_by_side(n):
    pathlib.Path(os.environ["SLURMD_NODENAME"]).touch()
    while not (os.path.exists("n1") and os.path.exists("n2")):
        time.sleep(0.01)
"""


@pytest.fixture
def no_process_remains(prepared):
    """The nodes have process ids of their own, so the tests ask Slurm."""


@pytest.fixture(scope="module")
def cluster():
    with slurm_cluster(2) as running:
        yield running


def run(*args, **options):
    ringcheck("test", *args, "--out", "run", **options)
    return read_result("run")


def hosts(job):
    return [rank["host"] for rank in job["ranks"]]


def test_two_ranks_span_an_allocation(cluster):
    chosen = ("--filter", "Innocent.*", "--filter", "*Before", "--grace", 0.1)
    inside = cluster.inside("--nodes", 2)
    result = run("--gtest", mpi_gtest("mpich"), "--ranks", 2, *chosen, expect=1, **inside)
    failed = [case for case in result["cases"] if case["status"] != "passed"]
    assert (len(result["cases"]), [case["reason"][:7] for case in failed]) == (5, ["rank 1:"])
    assert all(hosts(job) == ["n1", "n2"] for job in result["jobs"])


def test_jobs_of_one_rank_run_side_by_side(cluster):
    tests = write_tests("test_pair.py", WAITS_FOR_THE_OTHER_NODE)
    result = run("--pytest", tests, **cluster.inside("--nodes", 2))
    assert sorted(hosts(job) for job in result["jobs"] if job["cases"]) == [["n1"], ["n2"]]


def test_a_wrong_mpi_plugin_is_diagnosed(cluster):
    flags = ("--ranks", 2, "--nodes", 2, "--launcher-args=--mpi=none")
    (finding,) = run("--gtest", mpi_gtest("mpich"), *flags, expect=1, **cluster.inside())[
        "findings"
    ]
    assert finding["code"] == "separate_jobs"
    assert "--mpi=pmi2" in finding["advice"]


def test_nodes_are_obtained_and_ctrl_c_gives_them_back(cluster):
    flags = ("--ranks", 2, "--partition", "main", "--nodes", 2, "--filter", "*Hangs")
    arguments = ("test", "--gtest", mpi_gtest("mpich"), *flags, "--out", "run")
    with start_ringcheck(*arguments, **cluster.inside()) as process:
        wait_until(lambda: len(noted_pids()) == 4, 90)  # two have listed, two run
        assert cluster.jobs()
        process.send_signal(signal.SIGINT)
        process.communicate()
    result = read_result("run")
    assert (process.returncode, result["verdict"]) == (130, "interrupted")
    assert hosts(result["jobs"][-1]) == ["n1", "n2"]
    wait_until(lambda: not cluster.jobs())


def test_ranks_that_share_a_node_against_the_request_fail(cluster):
    crowd = "--launcher-args=--nodes 1 --ntasks-per-node 2"
    flags = ("--gtest", mpi_gtest("mpich"), "--ranks", 2, "--nodes", 2, crowd)
    (finding,) = run(*flags, expect=1, **cluster.inside())["findings"]
    assert finding["code"] == "missing_hosts"


def test_bench_obtains_nodes_too(cluster):
    result = bench("--partition", "main", "--nodes", 2, "--max-bytes", 8, **cluster.inside())
    assert hosts(result["jobs"][0]) == ["n1", "n2"]
