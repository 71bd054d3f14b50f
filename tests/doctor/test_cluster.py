"""`doctor` on hosts in namespaces, through real launchers."""

import json
import shutil
from pathlib import Path

import pytest

from support.cli import in_process, ringcheck
from support.hosts import DOWN, HOSTS
from support.libraries import rccl_double
from support.ranks import mpi_flags

pytestmark = pytest.mark.xdist_group("hosts")


@pytest.fixture
def odd_h2(trees):
    """Three hosts with two ports each. One of h2's is slow."""
    for host in HOSTS:
        trees(host).amd_gpus(2).port(0).port(1, gbit=200 if host == "h2" else 400)


def test_in_an_allocation_each_odd_host_is_named(hosts, odd_h2, trees):
    trees("h3").write("proc/sys/kernel", numa_balancing=1)
    Path("lib").mkdir()
    library = Path(shutil.copy(rccl_double(), "lib"))
    Path("other").write_bytes(library.read_bytes() + b"\0")
    with hosts.mounted("other", library, "h1"):
        screen = ringcheck("doctor", "--library", "lib", **hosts.inside("-N3")).stdout
    screen = " ".join(screen.partition("Cluster")[2].split())
    assert screen.startswith("3 of 3 hosts answered expect a bus bandwidth of 48 GB/s")
    alike, _, different = screen.partition("Different")
    assert "GPU links: 2 x 1 xGMI link to 1 peer" in alike
    assert "mlx5_0:1: ACTIVE, 400 Gb/s, InfiniBand" in alike
    assert different.startswith(" RCCL h1: ")
    assert "mlx5_1:1 h2: ACTIVE, 200 Gb/s" in different
    assert "the other 2: ACTIVE, 400 Gb/s" in different
    assert "! h3: NUMA balancing is on" in different


@pytest.mark.parametrize("launcher", ["mpich", "openmpi", "openmpi5"])
def test_a_host_that_does_not_answer_is_named_and_spoils_no_other(
    hosts, odd_h2, launcher, monkeypatch
):
    if launcher == "openmpi5":
        monkeypatch.setenv("PATH", str(mpi_flags(launcher)[1].parent), prepend=":")
    Path("hosts").write_text(f"h1\nh2\n{DOWN}\n")
    arguments = ("--json", "--hostfile", "hosts", "--launcher", launcher.rstrip("5"))
    document = json.loads(ringcheck("doctor", *arguments, expect=1, **hosts.inside()).stdout)
    cluster = document["cluster"]
    assert [facts["node"] for facts in cluster["hosts"].values()] == ["h1", "h2"]
    assert list(cluster["silent"]) == [DOWN]
    assert cluster["silent"][DOWN].endswith("Connection refused")
    assert [(each["trait"], each["usual"]) for each in cluster["differences"]] == [
        ("mlx5_1:1", None)
    ]
    [job] = [job for job in document["jobs"] if job["id"] == "several_hosts"]
    assert not job["ready"]


def test_a_launcher_without_hosts_is_refused():
    assert "need a --hostfile" in in_process("doctor", "--launcher", "mpich", expect=2).stderr
