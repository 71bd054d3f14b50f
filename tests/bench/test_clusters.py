"""What goes wrong only on a cluster, as far as it shows without reaching another host."""

import resource
from pathlib import Path

import pytest

from ringcheck import UsageError
from ringcheck.bench.binaries.cases import BinaryCase
from ringcheck.bench.binaries.verdict import find_shortfalls
from ringcheck.bench.builtin.setup import set_up_builtin
from ringcheck.bench.evidence import refuse_idle_gpus
from ringcheck.bench.setup import EngineChoice
from ringcheck.host.gpus.inventory import GpuInventory
from ringcheck.model.bench.benchmarks import Benchmark
from ringcheck.model.launch.hello import Hello
from ringcheck.model.launch.placement import Host, Placement
from ringcheck.runner.options import LaunchOptions, choose_launcher
from ringcheck.runner.world import silent_hosts
from support.bench import assert_all_right, bench, bench_here
from support.clusters import ONE_SIZE

TWO_HOSTS = LaunchOptions(hosts=(Host("node1"), Host("node2")))


def test_a_login_node_does_not_check_the_cpus_of_a_gpu_cluster_unasked():
    def greet(has_gpu, engine=None, source=None):
        setup = set_up_builtin(EngineChoice(engine), TWO_HOSTS, GpuInventory(source=source))
        refuse_idle_gpus(setup, [Hello(2, "a", "node1", False), Hello(2, "b", "node2", has_gpu)])

    with pytest.raises(UsageError, match="node2 has GPUs"):
        greet(True)
    greet(False)
    greet(True, engine="mpi")
    greet(True, source="NUM_GPUS")


@pytest.mark.parametrize(("hosts", "codes"), [(("a", "b"), []), (("a",), ["missing_hosts"])])
def test_a_binary_must_run_on_all_hosts(hosts, codes):
    setup = set_up_builtin(EngineChoice(), TWO_HOSTS, GpuInventory())
    case = BinaryCase(Path("all_reduce_perf"), "all_reduce", "float", "sum")
    table = Benchmark(collective="all_reduce", ranks=2, hosts=hosts)
    assert [code for code, _ in find_shortfalls(case, table, setup, [], [])] == codes


@pytest.mark.parametrize(
    ("heard", "silent"),
    [(["n1", "n3.lab"], ["n2.lab"]), (["n1", "an-alias"], []), ([], [])],
)
def test_a_host_whose_ranks_never_start_is_named(heard, silent):
    placement = Placement(6, (("n1.lab", 2), ("n2.lab", 2), ("n3", 2)))
    assert silent_hosts(placement, heard) == silent


def test_the_settings_of_network_plugins_reach_other_hosts(monkeypatch):
    names = ("OFI_NCCL_PROTOCOL", "SHARP_COLL_ENABLE_SAT", "RDMAV_FORK_SAFE")
    for name in names:
        monkeypatch.setenv(name, "1")
    assert set(names) <= set(choose_launcher(TWO_HOSTS).forward)


def test_more_ranks_than_the_soft_limit_of_open_files(rccl):
    def limit():
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (20, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
        )

    result = bench(*rccl, "--max-bytes", 8, "--iters", 1, preexec_fn=limit)
    assert_all_right(result, 4, ("all_reduce",))


def test_partitions_of_one_gpu_are_no_duplicates(rccl):
    result = bench_here(*rccl, "--ranks", 2, *ONE_SIZE, env={"DOUBLE_PARTITIONS": 2})
    assert [rank["bus_id"] for rank in result["jobs"][0]["ranks"]] == ["0000:00:00.0"] * 2
    assert_all_right(result, 2, ("all_reduce",))
