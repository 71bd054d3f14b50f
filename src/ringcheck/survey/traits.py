"""A host's facts in words, such that hosts which are set up alike get the same words."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ringcheck.analysis.link_bandwidth import gpu_link
from ringcheck.host.interconnect.rocm import RocmSettings
from ringcheck.host.interconnect.state import Interconnect
from ringcheck.model.launch.topology import SWITCH, PciDevice, RdmaPort, WiredGpu
from ringcheck.model.units import counted, format_size
from ringcheck.survey.facts import HostFacts


class Trait(NamedTuple):
    name: str
    value: str
    is_port: bool = False
    amount: int | None = None  # where values that are close count as equal


def host_traits(facts: HostFacts) -> Iterator[Trait]:
    machine, shm = facts.machine, facts.shared_memory.total_bytes
    yield Trait("system", machine.system)
    yield Trait("CPU", machine.cpu_model or "unknown")
    yield Trait("/dev/shm", format_size(shm) if shm else "missing or unlimited", amount=shm)
    for kind, library in facts.libraries.items():
        words = _listed(library.version, library.digests or "unreadable")
        yield Trait(kind.upper(), words)
    if machine.rocm_version:
        yield Trait("ROCm", machine.rocm_version)
    gpus = (_listed(gpu.name, gpu.architecture) or "not identified" for gpu in machine.gpus)
    yield Trait("GPUs", _tally(gpus) or "none")
    yield from link_traits(facts.interconnect)
    yield from network_traits(facts.interconnect)
    yield from (Trait(name, value) for name, value in facts.settings.items())


def link_traits(found: Interconnect) -> Iterator[Trait]:
    gpus, ports = found.topology.gpus, found.topology.rdma_ports
    if driver := found.driver:
        build = None if driver.open_source else "proprietary"
        yield Trait("driver", _listed(f"{driver.name} {driver.version or ''}".strip(), build))
    if gpus:
        yield Trait("GPU links", _tally(map(_links, gpus)))
        yield Trait("PCIe of the GPUs", _tally(_pcie(gpu.pci) or "unknown" for gpu in gpus))
    if found.fabric_manager:
        yield Trait("Fabric Manager", found.fabric_manager)
    if gpus or ports:
        yield Trait("IOMMU", found.iommu)
        yield Trait("ACS", _acs(found.acs_bridges))
    if found.rocm:
        yield from _rocm(found.rocm)


def network_traits(found: Interconnect) -> Iterator[Trait]:
    ports = found.topology.rdma_ports
    yield from (Trait(port.name, _port(port), is_port=True) for port in ports)
    if not ports:
        yield Trait("RDMA", "none")
    elif found.driver:
        yield Trait("peer memory", found.peer_memory or "no module")
    # Their names may hold an address, which no two hosts share.
    interfaces = (
        _listed(each.state, _rate(each.gbit_per_s), f"MTU {each.mtu}") for each in found.interfaces
    )
    yield Trait("interfaces", _tally(interfaces) or "none that is hardware")
    memlock = found.memlock_bytes
    yield Trait("memlock", format_size(memlock) if isinstance(memlock, int) else memlock)


def _links(gpu: WiredGpu) -> str:
    if not gpu.links:
        return "none"
    peers = "switches" if SWITCH in gpu.links else counted(len(gpu.links), "peer")
    return f"{counted(sum(gpu.links.values()), gpu_link(gpu.architecture).name)} to {peers}"


def _pcie(device: PciDevice | None) -> str | None:
    if not (device and device.link):
        return None
    lanes = "{} of {}".format(*device.lanes_lost) if device.lanes_lost else device.link.lanes
    return f"{lanes} lanes at {device.link.gt_per_s:g} GT/s"


def _port(port: RdmaPort) -> str:
    pcie = _pcie(port.pci)
    return _listed(
        port.state or "state unknown",
        _rate(port.gbit_per_s) if port.is_active else None,  # a port that is down invents one
        port.link_layer,
        pcie and f"PCIe {pcie}",
        port.firmware and f"firmware {port.firmware}",
        None if port.accessible else "no access",
    )


def _acs(bridges: tuple[str, ...] | None) -> str:
    if bridges is None:
        return "unknown (only root can read it)"
    return f"on at {counted(len(bridges), 'switch port')}" if bridges else "on at no switch port"


def _rocm(settings: RocmSettings) -> Iterator[Trait]:
    words = {True: "on", False: "off", None: "unknown"}
    yield Trait("iommu=pt", words[settings.iommu_pt])
    yield Trait("NUMA balancing", words[settings.numa_balancing])
    yield Trait("compute firmware", str(settings.firmware or "unknown"))


def _rate(gbit_per_s: float | None) -> str | None:
    return f"{gbit_per_s:g} Gb/s" if gbit_per_s else None


def _listed(*parts: str | None) -> str:
    return ", ".join(filter(None, parts))


def _tally(words: Iterable[str]) -> str:
    """Returns `7 x this; 1 x that`."""
    counts = sorted(Counter(words).items(), key=lambda pair: (-pair[1], pair[0]))
    return "; ".join(f"{count} x {word}" for word, count in counts)
