"""Launches that leave this machine, over a real sshd."""

from pathlib import Path

import pytest

from support.bench import assert_all_right
from support.cli import read_result, ringcheck
from support.clusters import LAUNCHERS, assert_set_up_blamed, gpu_bench, host_file, hosts_of, under
from support.hosts import ADDRESSES, LOGIN
from support.libraries import rccl_double
from support.ranks import mpi_flags, write_tests

pytestmark = pytest.mark.xdist_group("hosts")


@pytest.mark.parametrize(
    ("launcher", "args", "env"),
    [
        ("openmpi", "--host h1,h2 --map-by slot:PE=1", {}),
        ("openmpi5", "--hostfile listed --map-by slot:PE=1", {}),
        ("mpich", "-hosts h1,h2", {}),
        ("mpich", "", {"PBS_NODEFILE": "listed"}),
        ("openmpi5", "", {"LSB_MCPU_HOSTS": "h1 4 h2 4"}),
        ("openmpi", "", {"OMPI_MCA_orte_default_hostfile": "listed"}),
        ("openmpi5", "", {"PRTE_MCA_prte_default_hostfile": "listed"}),
    ],
)
def test_hosts_that_were_named_to_the_launcher_are_used(hosts, launcher, args, env):
    Path("listed").write_text("h1\nh2\n")
    flags, options = under(hosts, launcher, env=env)
    result = gpu_bench(*flags, "--launcher-args", args, "--ranks", 2, **options)
    assert_all_right(result, 2, ("all_reduce",))
    assert hosts_of(result) == "h1 h2"


def test_hosts_that_nothing_shows_need_only_the_address(hosts):
    Path("listed").write_text("h1\nh2\n")
    Path("mca.conf").write_text(f"orte_default_hostfile = {Path('listed').absolute()}\n")
    env = {"OMPI_MCA_mca_base_param_files": Path("mca.conf").absolute(), "NUM_GPUS": 2}
    flags, options = under(hosts, "openmpi", env=env)
    result = gpu_bench(*flags, expect=2, **options)
    assert_set_up_blamed(result, "openmpi started ranks on hosts that cannot reach ringcheck;")
    options["env"]["RINGCHECK_ADDRESS"] = ADDRESSES[LOGIN]
    assert "login" not in hosts_of(gpu_bench(*flags, **options))


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_settings_reach_all_ranks_but_the_choice_of_gpus_stays_here(hosts, launcher, script):
    settings = ("GPU_MAX_HW_QUEUES", "MSCCLPP_DEBUG", "GLOO_SOCKET_IFNAME", "OFI_NCCL_MR_KEY_SIZE")
    show = script("show", f"echo $(printenv {' '.join(settings)} HIP_VISIBLE_DEVICES) >$(uname -n)")
    env = dict.fromkeys(settings, "77x") | {"HIP_VISIBLE_DEVICES": "1"}
    flags, options = under(hosts, launcher, env=env, host="h1")
    flags += (*host_file("h1", "h2"), "--ranks", 2, "--out", "run")
    ringcheck("test", "--command", show, *flags, **options)
    assert (Path("h1").read_text(), Path("h2").read_text()) == (
        "77x " * 4 + "1\n",
        "77x " * 3 + "77x\n",
    )
    assert "77x" not in Path("run/events.jsonl").read_text()


def test_shmem_follows_the_host_file_under_open_mpi_5(hosts):
    write_tests("source/tests/test_basic.py", "def test_a(): pass\n")
    flags = ("--module", "mpi4py", *mpi_flags("openmpi5"), *host_file("h1:1", "h2:1"))
    ringcheck(
        "shmem", "source", "basic", "logs", *flags, "--ranks", 2, "--out", "run", **hosts.inside()
    )
    assert hosts_of(read_result("run")) == "h1 h2"


def test_two_builds_run_at_once_and_take_turns(hosts):
    flags, options = under(hosts, "srun", "--nodelist=h1,h2", "--nodes=2", "--gres=gpu:1")
    flags += ("--against", rccl_double("-DWITHOUT_OPTIONAL"), "--tolerance", "999999%")
    result = gpu_bench(*flags, "--launches", 1, **options)
    first, second = result["jobs"][-2:]
    assert second["started"] < first["ended"]
    assert hosts_of(result, -1) == hosts_of(result, -2) == "h1 h2"
    assert "separate_launches" not in [finding["code"] for finding in result["findings"]]
