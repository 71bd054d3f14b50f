import random
from itertools import combinations

import pytest
from msgspec.structs import replace

from ringcheck.analysis.link_bandwidth import between_hosts, expect_on_hosts, within_host
from ringcheck.analysis.link_findings import bandwidth_findings, socket_findings
from ringcheck.model.bench.benchmarks import Measurement, Row
from ringcheck.model.launch.topology import SWITCH, PciDevice, PciLink, RdmaPort, Topology, WiredGpu

GIB = 1 << 30


def pci(name, switch, speed=32, lanes=16, numa_node=0):
    above = ("root", f"port{switch}", f"switch{switch}")
    return PciDevice(bus_id=str(name), above=above, numa_node=numa_node, link=PciLink(speed, lanes))


def gpus(architecture, links, **link):
    return tuple(
        WiredGpu(
            pci=pci(index, index, **link),
            architecture=architecture,
            links={str(peer): count for peer, count in peers.items()},
        )
        for index, peers in enumerate(links)
    )


def port(index, switch, gbit=400, state="ACTIVE", **link):
    device = pci(f"nic{index}.0", switch, **link)
    return RdmaPort(name=f"mlx5_{index}:1", state=state, gbit_per_s=gbit, pci=device)


def mesh(size):
    return [{peer: 1 for peer in range(size) if peer != own} for own in range(size)]


H100 = Topology(
    gpus=gpus("sm_90", [{SWITCH: 18}] * 8),
    rdma_ports=(*(port(index, index) for index in range(8)), port(8, "storage", 200)),
)


def rows(busbw, size=GIB, collective="all_reduce"):
    return {collective: [Row(size, "float", "sum", 0, Measurement(1, busbw, busbw, 0), None)]}


@pytest.mark.parametrize(
    ("architecture", "links", "expected"),
    [
        ("sm_80", [{SWITCH: 12}] * 8, 240),
        ("sm_100", [{SWITCH: 18}] * 2, 721.8),
        ("sm_86", [{1: 4}, {0: 4}], 48),
        ("gfx942", mesh(8), 336),
        ("gfx942", mesh(8)[:2], 48),  # links to GPUs that take no part are idle
        ("gfx908", mesh(4), 72),
        ("sm_80", [{1: 12}, {0: 12}, {3: 12}, {2: 12}], 48),  # bridged pairs: PCIe
        ("sm_70", [{1: 2}, {0: 2, 2: 2}, {1: 2}], 48),  # a chain is no ring
        ("sm_90", [{SWITCH: 18}, {}], 48),
        ("sm_89", [{}, {}], 48),
        ("gfx1250", mesh(4), None),
    ],
)
def test_within_a_host(architecture, links, expected):
    limit = within_host(Topology(gpus=gpus(architecture, links)))
    assert (limit and limit.busbw) == pytest.approx(expected)


def test_the_narrowest_cut_is_that_of_a_search_through_all():
    rng, ids = random.Random(1), range(7)
    for _ in range(50):
        links = [{} for _ in ids]
        for a, b in combinations(ids, 2):
            links[a][b] = links[b][a] = rng.choice(
                [1, 4] if b == a + 1 or b - a == 6 else [0, 0, 1]
            )
        parts = (part for size in ids[1:] for part in combinations(ids, size))
        cut = min(sum(n for a in p for b, n in links[a].items() if b not in p) for p in parts)
        assert within_host(Topology(gpus=gpus("gfx90a", links))).busbw == 36 * cut


def test_pcie_across_sockets_is_held_to_their_link():
    near, far = gpus("sm_89", [{}, {}])
    host = Topology(cpu="skylake", gpus=(near, replace(far, pci=pci(1, 1, numa_node=1))))
    assert within_host(host) == (10, "the link between the CPUs")


def test_between_hosts():
    assert between_hosts(H100) == (384, "PCIe to 8 RDMA ports at 400 Gb/s")
    slow = replace(H100, rdma_ports=tuple(port(index, index, 100) for index in range(8)))
    assert between_hosts(slow) == (100, "8 RDMA ports at 100 Gb/s")
    assert between_hosts(replace(slow, gpus=slow.gpus[:1])).busbw == 12.5
    both = tuple(replace(port(0, 0, 200, speed=16), name=name) for name in "ab")
    assert between_hosts(replace(H100, rdma_ports=both)).busbw == 24  # two ports of one card
    beside_cpu = replace(H100, gpus=gpus("sm_90", [{}], lanes=1))
    assert between_hosts(beside_cpu).busbw == 48


def test_nothing_is_expected_where_a_link_is_unknown():
    assert expect_on_hosts([H100, replace(H100, rdma_ports=())]) is None
    assert expect_on_hosts([replace(H100, gpus=H100.gpus[:1])]) is None
    unread = tuple(WiredGpu(pci=PciDevice(bus_id=name)) for name in "ab")
    assert list(bandwidth_findings({"h": Topology(gpus=unread)}, rows(1), {})) == []


def test_a_run_far_below_the_links_gets_a_warning():
    note, warning = bandwidth_findings({"h": H100}, rows(150), {"NCCL_PROTO": "LL"})
    assert (note.severity, warning.severity, warning.code) == ("note", "warning", "below_hardware")
    assert "from 128 MiB up" in note.message
    assert "371 GB/s (18 NVLinks at 20.6 GB/s)" in note.message
    assert "150.00 GB/s, 40% of the 371 GB/s" in warning.message
    assert warning.message.endswith("it ran with NCCL_PROTO=LL")


@pytest.mark.parametrize("fine", [rows(190), rows(9, 64 << 20), rows(9, collective="alltoall")])
def test_small_sizes_and_collectives_without_rings_are_not_judged(fine):
    assert [f.code for f in bandwidth_findings({"h": H100}, fine, {})] == ["expected_bandwidth"]


def test_a_weaker_host_is_named_since_it_lowers_what_is_expected():
    weak = replace(H100, rdma_ports=tuple(port(index, index, 200) for index in range(8)))
    warning, note = bandwidth_findings({"a": H100, "b": weak}, rows(190), {})
    assert (warning.code, warning.hosts) == ("weak_link", ("b",))
    assert "about 200 GB/s" in note.message


def test_sockets_are_a_warning_only_beside_rdma_and_with_the_payload_on_them():
    down = replace(H100, rdma_ports=(port(0, 0, state="DOWN"),))

    def found(b, tcp=9 * GIB, a=H100, measured=GIB):
        return list(socket_findings({"a": a, "b": b}, {"a": tcp, "b": tcp}, rows(3, measured), {}))

    [warning] = found(down)
    assert (warning.severity, warning.hosts) == ("warning", ("b",))
    assert warning.message.endswith("devices on a, b; on b no port is active")
    assert found(H100, tcp=1 << 20) == found(H100, tcp=1 << 20, measured=4096) == []
    assert found(Topology(), a=Topology()) == []
