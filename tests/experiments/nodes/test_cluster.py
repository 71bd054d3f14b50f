"""`ringcheck nodes` on a real Slurm cluster."""

from pathlib import Path

import psutil
import pytest

from support.cli import read_result, ringcheck, wait_until
from support.libraries import before_rccl_double
from support.slurm import slurm_cluster

pytestmark = pytest.mark.xdist_group("slurm")


@pytest.fixture(scope="module")
def cluster():
    """n6 is down. Only the last test uses n4, which it breaks for good."""
    with slurm_cluster(6) as running:
        running.run("scontrol", "update", "nodename=n6", "state=down", "reason=test")
        yield running


def nodes(where, faults, *arguments, expect=1):
    library = before_rccl_double(Path(__file__).with_name("native") / "uneven_rccl.cpp")
    # A slowed call takes 100 ms, and the floor is at 90. Load would spoil a ratio to the fleet.
    standards = ("--floor", 4096 / 0.09 / 1e9, "--tolerance", "99.99%")
    quick = ("--library", library, "--size", "4K", "--iters", 1, *standards)
    env = {**where["env"], "NUM_GPUS": 1, **faults}
    done = ringcheck(
        "nodes", *quick, *arguments, "--out", "run", prefix=where["prefix"], env=env, expect=expect
    )
    fleet = read_result("run")["fleet"]
    return done.stdout, fleet, {host["host"]: host for host in fleet["hosts"]}


def statuses(hosts):
    return [host["status"] for host in hosts.values()]


def unplug(cluster, node):
    """Ends the node's daemon. The controller goes on believing in it."""
    [daemon] = [
        process
        for process in psutil.Process().children(recursive=True)
        if process.as_dict(["cmdline"])["cmdline"] == ["slurmd", "-D", "-N", node]
        and process.environ()["SLURM_CONF"] == cluster.env["SLURM_CONF"]
    ]
    daemon.kill()


def test_nodes_that_are_down_wrong_or_taken_outside_an_allocation(cluster):
    def jobs(states="pending,running"):
        return cluster.run("squeue", "--noheader", f"--states={states}", "-o%i").stdout.split()

    cluster.run("sbatch", "--exclusive", "--nodelist=n3", "--wrap=sleep 600")
    wait_until(lambda: jobs("running"))
    Path("hosts").write_text("n1\nn2\nn3\nn6\n")
    arguments = ("--hostfile", "hosts", "--launcher", "srun", "--launcher-args=--immediate=4")
    _, _, hosts = nodes(cluster.inside(), {"WRONG_VALUES": "n2"}, *arguments)

    assert statuses(hosts) == ["good", "wrong_values", "untested", "cannot_start"]
    assert "down, drained or reserved" in hosts["n6"]["reason"]
    assert Path("run/exclude.txt").read_text() == "n2,n6\n"
    wait_until(lambda: len(jobs()) == 1)
    cluster.run("scancel", *jobs())


def test_a_slow_and_an_unreachable_node_of_an_allocation(cluster):
    fewer = ringcheck("nodes", "--nodes", 3, "--dry-run", **cluster.inside("--nodelist", "n[1-4]"))
    assert fewer.stdout.startswith("hosts    3,")

    wait_until(lambda: not cluster.jobs())  # a job that is still ending would hold n4 for good
    unplug(cluster, "n4")
    shown, fleet, hosts = nodes(cluster.inside("--nodelist", "n[1-5]"), {"SLOW_NETWORK": "n2"})

    assert statuses(hosts) == ["good", "slow", "good", "cannot_start", "good"]
    assert "with good partners" in hosts["n2"]["reason"]
    assert "Communication connection failure" in hosts["n4"]["reason"]
    assert shown.splitlines()[-1] == "FAILED: 2 of 5 hosts bad: n2 (slow), n4 (cannot start)"
    assert max(launch["round"] for launch in fleet["launches"]) <= 6
    result = read_result("run")
    for launch in (launch for launch in fleet["launches"] if launch["ending"] == "ran"):
        ranks = result["jobs"][launch["job"] - 1]["ranks"]
        assert (len(ranks), {rank["host"] for rank in ranks}) == (2, set(launch["hosts"]))

    assert Path("run/exclude.txt").read_text() == "n2,n4\n"
    offer = cluster.run("sbatch", "--test-only", "-N3", "--exclude=run/exclude.txt", "--wrap=true")
    assert "on nodes n[1,3,5]" in offer.stderr
