"""`doctor` on hosts in namespaces, through real launchers."""

import json
import shutil
from pathlib import Path

import pytest

from support.cli import in_process, ringcheck
from support.clusters import LAUNCHERS, host_file, own_python, under, with_dead_host
from support.hosts import HOSTS
from support.libraries import rccl_double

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


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_host_that_does_not_answer_is_named_and_spoils_no_other(hosts, trees, launcher):
    for host, gbit in (("h1", 400), ("h3", 200)):
        trees(host).amd_gpus(2).port(0).port(1, gbit=gbit)
    flags, options = with_dead_host(hosts, launcher)
    done = ringcheck("doctor", "--json", *flags, *host_file(*HOSTS), expect=1, **options)
    document = json.loads(done.stdout)
    cluster = document["cluster"]
    assert [facts["node"] for facts in cluster["hosts"].values()] == ["h1", "h3"]
    assert list(cluster["silent"]) == ["h2"]
    why = "Communication connection failure" if launcher == "srun" else "No route to host"
    assert cluster["silent"]["h2"].endswith(why)
    assert [(each["trait"], each["usual"]) for each in cluster["differences"]] == [
        ("mlx5_1:1", None)
    ]
    [job] = [job for job in document["jobs"] if job["id"] == "several_hosts"]
    assert not job["ready"]


def test_hydra_s_reason_is_given_for_a_host_that_lacks_our_python(hosts):
    flags, options = under(hosts, "mpich")
    flags, command = (*flags, "--json", *host_file("h2")), own_python("python")
    with hosts.without("python", "h2"):
        done = ringcheck("doctor", *flags, program=command, expect=1, **options)
    assert f"{command[0]} (No such file" in json.loads(done.stdout)["cluster"]["silent"]["h2"]


def test_a_launcher_without_hosts_is_refused():
    assert "need a --hostfile" in in_process("doctor", "--launcher", "mpich", expect=2).stderr
