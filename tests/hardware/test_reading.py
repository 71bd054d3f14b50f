import socket

import pytest

from ringcheck.hardware.tcp import tcp_bytes
from ringcheck.hardware.topology import read_topology
from ringcheck.model.launch.topology import SWITCH, PciLink, Topology
from support.sysfs import bus


def test_a_machine_that_shows_nothing_has_no_gpus_and_no_ports(tree):
    for vendor in ("nvidia", "amd", None):
        assert read_topology(vendor) == Topology()


def test_nvlinks_count_only_if_they_work(tree, monkeypatch):
    for card in range(4):
        tree.device(card, card)
    monkeypatch.setenv("FAKE_NVML_STATUS", "0")
    monkeypatch.setenv("FAKE_GPUS", "hhhtp")
    monkeypatch.setenv("FAKE_NVLINKS", "ss-s vv 0011-")
    links = [gpu.links for gpu in read_topology("nvidia").gpus]
    assert links == [{SWITCH: 3}, {SWITCH: 2}, {bus(0): 2, bus(1): 2}, {}]
    [gpu] = read_topology("nvidia", ["00000000:02:00.0"]).gpus
    assert (gpu.pci.bus_id, gpu.architecture) == (bus(2), "sm_90")


def test_xgmi_links_count_only_if_they_are_direct(tree):
    tree.amd_gpus(4, target=90010)
    tree.kfd_link(1, 2, count=4)
    tree.kfd_link(1, 4, weight=30)
    tree.kfd_node(5, simd_count=152, location_id=1 << 28, domain=0)  # a partition of card 0
    gpus = read_topology("amd").gpus
    assert [gpu.pci.bus_id for gpu in gpus] == [bus(0), bus(1), bus(2), bus(3)]
    assert (gpus[0].architecture, gpus[0].links) == ("gfx90a", {bus(1): 4, bus(2): 1})


def test_ports_come_in_order_with_their_state(tree):
    tree.port(10, 1, gbit=2.5).port(2, state="1: DOWN")
    (tree.root / "dev/infiniband/uverbs10").unlink()
    tree.write("sys/class/infiniband/rxe0/ports/1", rate=b"\xff")
    ports = read_topology(None).rdma_ports
    assert [(p.name, p.state, p.gbit_per_s, p.accessible, bool(p.pci)) for p in ports] == [
        ("mlx5_2:1", "DOWN", 400, True, True),
        ("mlx5_10:1", "ACTIVE", 2.5, False, True),
        ("rxe0:1", None, None, False, False),
    ]
    assert ports[0].pci.above == ("pci0000:e2", bus(0xE2), bus(0xD2), bus(0xC2))


@pytest.mark.parametrize(
    ("changes", "flags", "link", "lost"),
    [
        ({}, "", PciLink(32, 16), None),  # though it idles at 2.5 GT/s
        ({0xE0: {"max_link_speed": "8 GT/s"}}, "", PciLink(8, 16), None),
        ({0: {"current_link_width": 8}}, "", PciLink(32, 16), (8, 16)),
        ({0xD0: {"current_link_width": 4}}, "", PciLink(32, 16), (4, 16)),
        ({0: {"current_link_width": 8}, 0x80: {"max_link_width": 8}}, "", PciLink(32, 8), None),
        ({0: {"max_link_speed": "Unknown", "max_link_width": 63}}, "hypervisor", None, None),
        ({0xE0: {"max_link_width": 1}}, "hypervisor", PciLink(32, 16), None),
    ],
)
def test_the_slowest_link_on_the_way_to_the_cpu_counts(tree, changes, flags, link, lost):
    tree.amd_gpus(1).cpu(flags=flags)
    for number, files in changes.items():
        tree.pci(number, **files)
    [gpu] = read_topology("amd").gpus
    assert (gpu.pci.link, gpu.pci.lanes_lost) == (link, lost)


@pytest.mark.parametrize(
    ("vendor", "model", "kind"),
    [
        ("GenuineIntel", 79, "broadwell"),
        ("GenuineIntel", 106, "skylake"),
        ("GenuineIntel", 143, "sapphire_rapids"),
        ("AuthenticAMD", 1, "amd"),
    ],
)
def test_cpus(tree, vendor, model, kind):
    tree.cpu(vendor, model)
    assert read_topology(None).cpu == kind


def test_tcp_is_counted_and_other_sockets_are_not():
    with socket.create_server(("127.0.0.1", 0)) as server:
        sender, receiver = socket.create_connection(server.getsockname()), server.accept()[0]
    near, far = socket.socketpair()
    with sender, receiver, near, far:
        before = tcp_bytes()
        near.sendall(bytes(50_000))
        assert tcp_bytes() - before < 10_000
        sender.sendall(bytes(50_000))
        receiver.recv(50_000, socket.MSG_WAITALL)
        assert 50_000 <= tcp_bytes() - before < 110_000
