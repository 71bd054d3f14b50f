"""What `bench` says about the links, on made-up hardware."""

import os
from pathlib import Path

import pytest

from ringcheck.analysis import link_bandwidth
from ringcheck.bench.builtin import links
from support.bench import bench, bench_here
from support.clusters import LAUNCHERS, openmpi5, under

ONE_CALL = ("--iters", 1, "--warmup-iters", 0)


@pytest.fixture(autouse=True)
def large_is_small(monkeypatch):
    """The double takes many seconds over a size that is really large."""
    for module in (link_bandwidth, links):
        monkeypatch.setattr(module, "MIN_LARGE_BYTES", 4 << 20)


def size(text):
    return ("--min-bytes", text, "--max-bytes", text)


def findings(result):
    assert result["verdict"] == "passed"
    return {finding["code"]: finding for finding in result["findings"]}


def test_a_slow_run_is_warned_of_and_passes(rccl, trees):
    trees(os.uname().nodename).amd_gpus(4)
    found = findings(bench_here(*rccl, "--ranks", 2, *size("4M"), *ONE_CALL))
    assert "48 GB/s (1 xGMI link at 48 GB/s)" in found["expected_bandwidth"]["message"]
    assert found["below_hardware"]["severity"] == "warning"


def test_small_sizes_read_nothing_and_a_driver_that_blocks_fails_nothing(rccl, trees):
    tree = trees(os.uname().nodename).amd_gpus(2)
    assert not findings(bench_here(*rccl, "--ranks", 2, *size("1M"), *ONE_CALL))
    os.mkfifo(tree.write("proc") / "cpuinfo")
    assert not findings(bench_here(*rccl, "--ranks", 2, *size("4M"), *ONE_CALL))


@pytest.mark.xdist_group("hosts")
@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_real_mpi_over_tcp_is_a_warning_where_there_is_rdma(hosts, trees, launcher):
    flags, options = under(hosts, launcher)
    flags += ("--library", openmpi5() / "lib/libmpi.so.40") if launcher == "openmpi5" else ()
    trees("h1").port(0)
    trees("h2").port(0, state="1: DOWN")
    Path("hosts").write_text("h1:1\nh2:1\n")
    arguments = ("--engine", "mpi", "--hostfile", "hosts", *size("16M"), *ONE_CALL)
    arguments += ("--env", "UCX_TLS=tcp,self")
    warning = findings(bench(*arguments, *flags, **options))["socket_transport"]
    assert (
        "devices on h1, h2; on h2 no port is active; it ran with UCX_TLS=tcp" in warning["message"]
    )
    assert (warning["severity"], warning["hosts"]) == ("warning", ["h2"])
