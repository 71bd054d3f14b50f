"""The bus bandwidth that rings over some hosts' links should reach at large sizes, in GB/s.

The figure of each kind of link is the one in NCCL's and RCCL's `src/graph/topo.h` and `topo.cc`.
A ring passes all its data over every hop, so rings together carry what their narrowest cut does.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ringcheck.model.launch.topology import SWITCH, Cpu, PciDevice, RdmaPort, Topology, WiredGpu
from ringcheck.model.units import counted

# The collectives that run on rings. The others send from rank to rank, which this does not model.
RING_COLLECTIVES = ("all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce")

_NVLINK = {100: 40.1, 90: 20.6, 87: 20.0, 86: 12.0, 70: 20.0, 60: 18.0}  # from this sm_ upwards
_XGMI = {"gfx95": 48.0, "gfx94": 48.0, "gfx90a": 36.0, "gfx90": 24.0}
_BETWEEN_CPUS: dict[Cpu | None, float] = {
    "amd": 16.0,
    "arm": 6.0,
    "power": 32.0,
    "broadwell": 6.0,
    "skylake": 10.0,
    "sapphire_rapids": 22.0,
    "emerald_rapids": 40.0,
}
_PCIE_LANE = {2.5: 0.1875, 5.0: 0.375, 8.0: 0.75, 16.0: 1.5, 32.0: 3.0, 64.0: 6.0}  # by GT/s

MIN_LARGE_BYTES = 64 << 20
_MIN_LARGE_BYTES_BETWEEN_HOSTS = 512 << 20
_HOP_SECONDS = 25e-6  # a rank's share must take this long, or latency still counts


class Limit(NamedTuple):
    busbw: float
    links: str  # what sets it, in words


class GpuLink(NamedTuple):
    name: str
    bandwidth: float | None  # None where the libraries know no figure


def expect_on_hosts(hosts: Sequence[Topology]) -> list[Limit] | None:
    """Returns each host's limit in a job on all their GPUs, or None if one of them is not known."""
    limits = []
    for host in hosts:
        parts = [within_host(host)] if len(host.gpus) > 1 else []
        parts += [between_hosts(host)] if len(hosts) > 1 else []
        if not parts or None in parts:
            return None
        limits.append(min(filter(None, parts)))
    return limits


def large_size(busbw: float, hosts: Sequence[Topology]) -> int:
    """Returns the power of two from which a collective should come near this bandwidth."""
    ranks = sum(len(host.gpus) for host in hosts)
    least = _MIN_LARGE_BYTES_BETWEEN_HOSTS if len(hosts) > 1 else MIN_LARGE_BYTES
    needed = max(least, math.ceil(ranks * busbw * 1e9 * _HOP_SECONDS))
    return 1 << (needed - 1).bit_length()


def within_host(host: Topology) -> Limit | None:
    if len(host.gpus) < 2:
        return None
    if not (links := _narrowest_cut(host.gpus)):
        return _over_pcie(host)
    kind, each = gpu_link(host.gpus[0].architecture)
    return Limit(links * each, f"{counted(links, kind)} at {each:g} GB/s") if each else None


def between_hosts(host: Topology) -> Limit | None:
    """Each GPU uses the ports nearest to it, which leaves out those for storage."""
    ports = [port for port in host.rdma_ports if port.is_active and port.gbit_per_s]
    used = {port.name: port for gpu in host.gpus for port in _nearest(gpu, ports)}
    if not used:
        return None
    rates = Counter(port.gbit_per_s for port in used.values())
    words = " and ".join(f"{counted(n, 'RDMA port')} at {rate:g} Gb/s" for rate, n in rates.items())
    cards: dict[str, list[RdmaPort]] = defaultdict(list)
    for port in used.values():
        cards[port.pci.bus_id.partition(".")[0] if port.pci else port.name].append(port)
    of_ports = sum(map(_line_rate, used.values()))
    of_cards = sum(
        min(sum(map(_line_rate, card)), _pcie(card[0].pci) or math.inf) for card in cards.values()
    )
    of_gpus = sum(_pcie(gpu.pci) or math.inf for gpu in host.gpus)
    of_pcie = min(of_cards, of_gpus)
    return Limit(of_pcie, f"PCIe to {words}") if of_pcie < of_ports else Limit(of_ports, words)


def weak_links(host: Topology) -> Iterator[str]:
    """Yields what is plainly not as it was built."""
    devices = {f"GPU {gpu.pci.bus_id}": gpu.pci for gpu in host.gpus}
    devices |= {port.name: port.pci for port in host.rdma_ports if port.pci and port.is_active}
    for name, device in devices.items():
        if device.lanes_lost:
            yield "a PCIe link of {} uses {} of its {} lanes".format(name, *device.lanes_lost)
    most = max((gpu.links.get(SWITCH, 0) for gpu in host.gpus), default=0)
    for gpu in host.gpus:
        if (own := gpu.links.get(SWITCH, 0)) < most:
            yield f"GPU {gpu.pci.bus_id} has {counted(own, 'working NVLink')}, and others {most}"


def gpu_link(architecture: str | None) -> GpuLink:
    name = architecture or ""
    if (number := name.removeprefix("sm_")).isdecimal():
        figures = (each for sm, each in _NVLINK.items() if int(number) >= sm)
        return GpuLink("NVLink", next(figures, None))
    figures = (each for family, each in _XGMI.items() if name.startswith(family))
    return GpuLink("xGMI link", next(figures, None))


def _narrowest_cut(gpus: Sequence[WiredGpu]) -> int:
    """Returns the fewest links that part some of the GPUs from the rest; 0 if no ring fits."""
    if through_switch := min(gpu.links.get(SWITCH, 0) for gpu in gpus):
        return through_switch
    ids = [gpu.pci.bus_id for gpu in gpus]
    links = {gpu.pci.bus_id: Counter({id: gpu.links.get(id, 0) for id in ids}) for gpu in gpus}
    if any(len(+peers) < min(len(gpus) - 1, 2) for peers in links.values()):
        return 0
    cuts = []
    while len(links) > 1:  # Stoer and Wagner's algorithm
        order, pull = [], dict.fromkeys(links, 0)
        while pull:
            order.append(closest := max(pull, key=pull.__getitem__))
            cut = pull.pop(closest)
            pull = {id: weight + links[closest][id] for id, weight in pull.items()}
        cuts.append(cut)
        kept, merged = order[-2:]
        links[kept] += links.pop(merged)
        for peers in links.values():
            peers[kept] += peers.pop(merged, 0)
    return min(cuts)


def _over_pcie(host: Topology) -> Limit | None:
    limits = []
    for gpu in host.gpus:
        if not (gpu.pci.link and (busbw := _pcie(gpu.pci))):
            return None
        limits.append(Limit(busbw, f"PCIe x{gpu.pci.link.lanes} at {gpu.pci.link.gt_per_s:g} GT/s"))
    if len({gpu.pci.numa_node for gpu in host.gpus}) > 1 and host.cpu in _BETWEEN_CPUS:
        limits.append(Limit(_BETWEEN_CPUS[host.cpu], "the link between the CPUs"))
    return min(limits)


def _pcie(device: PciDevice | None) -> float | None:
    """A link of one lane only controls its device, as where NVLink joins a GPU to its CPU."""
    link = device.link if device else None
    if link is None or link.lanes == 1 or link.gt_per_s not in _PCIE_LANE:
        return None
    return link.lanes * _PCIE_LANE[link.gt_per_s]


def _line_rate(port: RdmaPort) -> float:
    return (port.gbit_per_s or 0) / 8


def _nearest(gpu: WiredGpu, ports: Sequence[RdmaPort]) -> list[RdmaPort]:
    def nearness(port: RdmaPort) -> int:
        """3 behind one switch, which lies under one root port; 2 at one CPU; 0 if emulated."""
        if port.pci is None:
            return 0
        if gpu.pci.above[1:] and port.pci.above[:2] == gpu.pci.above[:2]:
            return 3
        return 2 if port.pci.numa_node == gpu.pci.numa_node else 1

    best = max(map(nearness, ports), default=None)
    return [port for port in ports if nearness(port) == best]
