"""Launches that leave this machine, over a real sshd."""

import os
from pathlib import Path

import psutil
import pytest

from support.bench import assert_all_right
from support.cli import read_result, ringcheck
from support.clusters import (
    LAUNCHERS,
    MPIEXECS,
    TWO_HOSTS,
    assert_set_up_blamed,
    gpu_bench,
    host_file,
    hosts_of,
    under,
)
from support.hosts import ADDRESSES, LOGIN
from support.libraries import rccl_double
from support.ranks import mpi_flags, write_tests

pytestmark = pytest.mark.xdist_group("hosts")


DEFAULT_HOST_FILE = {
    "openmpi": "OMPI_MCA_orte_default_hostfile",
    "openmpi5": "PRTE_MCA_prte_default_hostfile",
    "mpich": "HYDRA_HOST_FILE",
}


@pytest.mark.parametrize(
    ("launcher", "args"),
    [("openmpi", "--host h1,h2"), ("openmpi5", "--hostfile listed"), ("mpich", "-hosts h1,h2")],
)
def test_hosts_among_the_launcher_s_arguments_are_used(hosts, launcher, args):
    """Their GPUs are partitions of one card, which are no duplicates."""
    Path("listed").write_text("h1\nh2\n")
    flags, options = under(hosts, launcher)
    flags += ("--launcher-args", args, "--ranks", 3, "--env", "DOUBLE_PARTITIONS=2")
    result = gpu_bench(*flags, **options)
    assert_all_right(result, 3, ("all_reduce",))
    assert hosts_of(result) == "h1 h1 h2"
    assert len({rank["bus_id"] for rank in result["jobs"][0]["ranks"]}) == 1


@pytest.mark.parametrize("launcher", MPIEXECS)
@pytest.mark.parametrize("variable", ["PBS_NODEFILE", "LSB_MCPU_HOSTS", "its default host file"])
def test_hosts_of_the_environment_are_used(hosts, launcher, variable):
    Path("listed").write_text("h1\nh2\n")
    value = "h1 4 h2 4" if variable == "LSB_MCPU_HOSTS" else "listed"
    name = variable if variable.isupper() else DEFAULT_HOST_FILE[launcher]
    flags, options = under(hosts, launcher, env={name: value})
    ringcheck("test", "--command", "true", "--ranks", 2, "--out", "run", *flags, **options)
    assert hosts_of(read_result("run")) == "h1 h2"


@pytest.mark.parametrize(
    ("launcher", "variable", "setting"),
    [
        ("openmpi", "OMPI_MCA_mca_base_param_files", "orte_default_hostfile ="),
        ("openmpi5", "PMIX_MCA_mca_base_param_files", "prte_default_hostfile ="),
        ("mpich", "HYDRA_CONFIG_FILE", "-f"),
    ],
)
def test_hosts_that_nothing_shows_need_only_the_address(hosts, launcher, variable, setting):
    Path("listed").write_text("h1\nh2\n")
    Path("conf").write_text(f"{setting} {Path('listed').absolute()}\n")
    flags, options = under(hosts, launcher, env={variable: Path("conf").absolute(), "NUM_GPUS": 2})
    result = gpu_bench(*flags, expect=2, **options)
    assert_set_up_blamed(result, f"{flags[1]} started ranks on hosts that cannot reach ringcheck;")
    options["env"]["RINGCHECK_ADDRESS"] = ADDRESSES[LOGIN]
    assert "login" not in hosts_of(gpu_bench(*flags, **options))


@pytest.mark.parametrize("launcher", ["openmpi", "openmpi5"])
def test_a_mapping_may_give_each_rank_two_cores(hosts, launcher, script):
    if len(os.sched_getaffinity(0)) < psutil.cpu_count() or psutil.cpu_count(logical=False) < 2:
        pytest.skip("it needs two cores, and the use of all")
    flags, options = under(hosts, launcher)
    flags += ("--launcher-args", "--host h1,h2 --map-by slot:PE=2", "--ranks", 2)
    ringcheck("test", "--command", script("count", "nproc >$(uname -n)"), *flags, **options)
    threads = 2 * psutil.cpu_count() // psutil.cpu_count(logical=False)
    assert [int(Path(host).read_text()) for host in ("h1", "h2")] == [threads] * 2


@pytest.mark.parametrize("command", ["nodes", "doctor"])
def test_hosts_are_not_judged_by_processes_that_srun_was_told_to_put_elsewhere(hosts, command):
    flags = ("--library", rccl_double(), "--launcher-args", "-w h1")
    inside = hosts.inside("-N3", "--gres=gpu:1")
    refused = ringcheck(command, *flags, env={"NUM_GPUS": ""}, expect=2, **inside)
    assert "-w in --launcher-args would overrule the hosts of the allocation" in refused.stderr


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_settings_reach_all_ranks_but_the_choice_of_gpus_stays_here(hosts, launcher, script):
    settings = ("GPU_MAX_HW_QUEUES", "MSCCLPP_DEBUG", "GLOO_SOCKET_IFNAME", "OFI_NCCL_MR_KEY_SIZE")
    show = script("show", f"echo $(printenv {' '.join(settings)} HIP_VISIBLE_DEVICES) >$(uname -n)")
    env = dict.fromkeys(settings, "77x") | {"HIP_VISIBLE_DEVICES": "1"}
    flags, options = under(hosts, launcher, env=env, host="h1")
    here = "h1" if launcher == "srun" else "localhost"  # which Hydra must not pass on as it is
    flags += (*host_file(here, "h2"), "--ranks", 2, "--out", "run")
    ringcheck("test", "--command", show, *flags, **options)
    assert (Path("h1").read_text(), Path("h2").read_text()) == (
        "77x " * 4 + "1\n",
        "77x " * 3 + "77x\n",
    )
    assert "77x" not in Path("run/events.jsonl").read_text()


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_shmem_follows_the_host_file(hosts, launcher):
    write_tests("source/tests/test_basic.py", "def test_a(): pass\n")
    flags, options = under(hosts, launcher)
    flags += mpi_flags(launcher) if launcher == "openmpi5" else ()
    flags += ("--module", "this", *host_file(*TWO_HOSTS), "--ranks", 2, "--out", "run")
    ringcheck("shmem", "source", "basic", "logs", *flags, **options)
    assert hosts_of(read_result("run")) == "h1 h2"


def test_two_builds_run_at_once_and_take_turns(hosts):
    flags, options = under(hosts, "srun", "--nodelist=h1,h2", "--nodes=2", "--gres=gpu:1")
    flags += ("--against", rccl_double("-DWITHOUT_OPTIONAL"), "--tolerance", "999999%")
    result = gpu_bench(*flags, "--launches", 1, **options)
    first, second = result["jobs"][-2:]
    assert second["started"] < first["ended"]
    assert hosts_of(result, -1) == hosts_of(result, -2) == "h1 h2"
    assert "separate_launches" not in [finding["code"] for finding in result["findings"]]
