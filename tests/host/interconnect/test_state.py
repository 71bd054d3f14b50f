import resource

import pytest

from ringcheck.host.interconnect import state
from ringcheck.host.interconnect.state import examine_interconnect
from support.sysfs import bus, pci_config


@pytest.fixture(autouse=True)
def memlock(monkeypatch):
    limit = [resource.RLIM_INFINITY]
    monkeypatch.setattr(resource, "getrlimit", lambda which: (limit[0], limit[0]))
    return limit


@pytest.fixture
def nvidia(tree, monkeypatch):
    """A sound host with two GPUs and two ports."""
    monkeypatch.setenv("FAKE_NVML_STATUS", "0")
    monkeypatch.setenv("FAKE_GPUS", "hh")
    monkeypatch.setenv("FAKE_NVLINKS", "ssss ssss")
    for card in range(2):
        tree.port(card).device(card, card)
    return tree.nvidia_driver()


def look(env=None):
    return examine_interconnect(None, env or {})


def only_problem(env=None):
    [problem] = look(env).problems
    return problem


def test_a_sound_host_has_no_problem_even_with_a_port_unplugged(nvidia):
    nvidia.port(2, state="1: DOWN")
    nvidia.write("sys/class/net/eth0", device="", operstate="up", speed=25000, mtu=9000)
    nvidia.write("sys/class/net/eth1", device="", operstate="down", speed=-1, mtu=1500)
    nvidia.write("sys/class/net/docker0", operstate="up")
    found = look()
    assert (found.problems, found.iommu, found.acs_bridges) == ((), "off", ())
    assert (found.driver.version, found.fabric_manager) == ("550.54.15", None)
    assert [(i.name, i.gbit_per_s) for i in found.interfaces] == [("eth0", 25), ("eth1", None)]


def test_no_gpu_is_asked_when_none_is_wanted(nvidia):
    assert [len(look(env).topology.gpus) for env in ({}, {"NUM_GPUS": "0"})] == [2, 0]


def test_ports_that_cannot_carry_traffic(nvidia, memlock):
    nvidia.port(1, state="2: INIT")
    assert "no subnet manager has activated mlx5_1:1" in only_problem()
    nvidia.port(1, state="1: DOWN").port(0, state="1: DOWN")
    assert "no RDMA port is active" in only_problem()
    (nvidia.port(0).root / "dev/infiniband/uverbs0").unlink()
    assert "for mlx5_0:1 are missing or denied" in only_problem()
    nvidia.port(0)
    memlock[0] = 64 << 10
    assert "`ulimit -l` allows 64 KiB" in only_problem()


def test_peer_memory_is_needed_only_without_dma_buf(nvidia):
    assert (look().peer_memory, look().problems) == (None, ())
    nvidia.nvidia_driver("535.104.05", is_open=False)
    assert "modprobe nvidia-peermem" in only_problem()
    nvidia.write("sys/module/nvidia_peermem", version="535.104.05")
    assert (look().peer_memory, look().problems) == ("nvidia_peermem", ())


def test_weak_links(nvidia, monkeypatch):
    monkeypatch.setenv("FAKE_NVLINKS", "ssss ss-s")
    assert f"GPU {bus(1)} has 3 working NVLinks, and others 4" in only_problem()
    monkeypatch.setenv("FAKE_NVLINKS", "")
    nvidia.pci(0x41, current_link_width=8)
    assert "of mlx5_1:1 uses 8 of its 16 lanes" in only_problem()


@pytest.mark.parametrize(
    ("fabric", "status", "expected"),
    [(1, 0, "not running"), (2, 0, "starting"), (3, 0, "running"), (3, 999, "failed")],
)
def test_newer_gpus_know_the_fabric_managers_state(nvidia, monkeypatch, fabric, status, expected):
    monkeypatch.setenv("FAKE_FABRIC", str(fabric))
    monkeypatch.setenv("FAKE_FABRIC_STATUS", str(status))
    assert look().fabric_manager == expected
    assert bool(look().problems) == (expected in ("not running", "failed"))


def test_with_older_gpus_its_process_is_looked_for(nvidia):
    nvidia.write(f"proc/driver/nvidia-nvswitch/devices/{bus(9)}")
    assert look().fabric_manager == "unknown"  # as in a container
    nvidia.write("proc/2", comm="kthreadd")
    assert "the Fabric Manager is not running" in only_problem()
    nvidia.write("proc/900", comm="nv-fabricmanage")
    assert look().fabric_manager == "running"


def test_iommu_and_acs_are_faults_on_bare_metal_only(nvidia):
    nvidia.iommu(0, None)
    assert look().iommu == "on"
    nvidia.iommu(0, "identity")
    nvidia.pci(0xE0, config=pci_config(0x1D))  # a root port
    assert (look().iommu, look().problems) == ("passthrough", ())
    nvidia.iommu(0, "DMA-FQ")
    nvidia.pci(0x80, config=pci_config(0x1D))
    iommu, acs = look().problems
    assert "the IOMMU translates" in iommu
    assert "ACS is on at 1 PCIe switch port" in acs
    nvidia.cpu(flags="fpu hypervisor")
    assert (look().acs_bridges, look().problems) == ((bus(0x80),), ())


def test_acs_is_unknown_to_a_user_and_a_looping_list_ends(nvidia):
    nvidia.pci(0x80, config=bytes(0x100) + (0x100 << 20 | 1).to_bytes(4, "little") + bytes(3836))
    assert look().acs_bridges == ()
    nvidia.pci(0x80, config=pci_config(0x1D)[:64])
    assert look().acs_bridges is None


def test_what_rccl_asks_of_the_system(tree, monkeypatch):
    monkeypatch.setattr(state, "rocm_version", lambda: "6.4.1-83")
    tree.amd_gpus(2).write("proc", cmdline="ro iommu=pt")
    tree.write("proc", kallsyms="0 T ib_register_peer_memory_client\t[ib_uverbs]")
    tree.write("proc/sys/kernel", numa_balancing=0)
    assert (look().problems, look().peer_memory) == ((), "amdkfd")
    tree.amd_gpus(2, firmware=176)
    assert "HSA_NO_SCRATCH_RECLAIM=1" in only_problem()
    tree.amd_gpus(2)
    monkeypatch.setattr(state, "rocm_version", lambda: "6.3.3")
    assert "HSA_NO_SCRATCH_RECLAIM=1" in only_problem()
    tree.write("proc", cmdline="ro quiet")
    tree.write("proc/sys/kernel", numa_balancing=1)
    iommu, balancing = look({"HSA_NO_SCRATCH_RECLAIM": "1"}).problems
    assert "lacks iommu=pt" in iommu
    assert "kernel.numa_balancing=0" in balancing
