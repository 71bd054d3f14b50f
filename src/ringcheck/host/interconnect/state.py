"""Gathers the facts, and says which of them will hurt."""

import resource
from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ringcheck.analysis.link_bandwidth import weak_links
from ringcheck.hardware.cpu import read_cpu
from ringcheck.hardware.topology import read_topology
from ringcheck.host.interconnect.drivers import Driver, read_driver, read_peer_memory
from ringcheck.host.interconnect.ethernet import Interface, read_interfaces
from ringcheck.host.interconnect.fabric_manager import FabricManager, read_fabric_manager
from ringcheck.host.interconnect.iommu import Iommu, read_iommu, redirecting_bridges
from ringcheck.host.interconnect.rocm import RocmSettings, read_rocm_settings, rocm_problems
from ringcheck.host.machine import rocm_version
from ringcheck.model.launch.machine import Vendor
from ringcheck.model.launch.topology import Topology
from ringcheck.model.units import counted, first_few, format_size

_VENDORS: dict[str, Vendor] = {"nvidia": "nvidia", "amdgpu": "amd"}
_COMFORTABLE_MEMLOCK_BYTES = 1 << 30


class Interconnect(Struct, frozen=True, kw_only=True):
    driver: Driver | None
    topology: Topology
    interfaces: tuple[Interface, ...]
    memlock_bytes: int | Literal["unlimited"]
    peer_memory: str | None  # the module
    fabric_manager: FabricManager | None  # None where the host needs none
    iommu: Iommu
    acs_bridges: tuple[str, ...] | None  # where it is on; None if that cannot be read
    rocm: RocmSettings | None
    problems: tuple[str, ...] = ()  # each with its cure


def examine_interconnect(vendor: Vendor | None, env: Mapping[str, str]) -> Interconnect:
    """`vendor` is that of the visible GPUs. Without any, it goes by the driver.

    NUM_GPUS=0 keeps it away from a driver that may hang.
    """
    driver = read_driver()
    if driver and not vendor and env.get("NUM_GPUS", "").strip() != "0":
        vendor = _VENDORS[driver.name]
    topology = read_topology(vendor)
    devices = [gpu.pci for gpu in topology.gpus]
    devices += [port.pci for port in topology.rdma_ports if port.pci]
    memlock = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    found = Interconnect(
        driver=driver,
        topology=topology,
        interfaces=read_interfaces(),
        memlock_bytes="unlimited" if memlock == resource.RLIM_INFINITY else memlock,
        peer_memory=read_peer_memory(driver),
        fabric_manager=read_fabric_manager() if vendor == "nvidia" else None,
        iommu=read_iommu(devices),
        acs_bridges=redirecting_bridges(devices),
        rocm=read_rocm_settings(rocm_version(), env) if vendor == "amd" else None,
    )
    problems = (*_gpu_problems(found, is_virtual=read_cpu().is_virtual), *_rdma_problems(found))
    return replace(found, problems=problems)


def _gpu_problems(found: Interconnect, *, is_virtual: bool) -> Iterator[str]:
    yield from (f"{flaw}; reset or reseat it" for flaw in weak_links(found.topology))
    if found.fabric_manager in ("not running", "failed"):
        state = "has failed" if found.fabric_manager == "failed" else "is not running"
        yield f"the Fabric Manager {state}, so CUDA cannot start; see nvidia-fabricmanager.service"
    if found.rocm:
        yield from rocm_problems(found.rocm, is_virtual=is_virtual)
    topology = found.topology
    # A virtual machine needs both, and a lone GPU has no peer.
    if is_virtual or not topology.gpus or len(topology.gpus) + len(topology.rdma_ports) < 2:
        return
    if found.iommu == "translating" and not found.rocm:
        yield "the IOMMU translates, which can slow or hang GPUDirect; boot with iommu=pt"
    if found.acs_bridges:
        yield (
            f"ACS is on at {counted(len(found.acs_bridges), 'PCIe switch port')}, which sends "
            "traffic between devices through the CPU; turn it off in the BIOS or with setpci"
        )


def _rdma_problems(found: Interconnect) -> Iterator[str]:
    ports = found.topology.rdma_ports
    active = [port for port in ports if port.is_active]
    # A port that is down may just have no cable. Only a comparison with other hosts can tell.
    if ports and not active:
        yield "no RDMA port is active, so traffic to other hosts will use sockets; check the cables"
    if waiting := [port.name for port in ports if port.state in ("INIT", "ARMED")]:
        yield f"no subnet manager has activated {first_few(waiting)}; see that one runs"
    if denied := [port.name for port in active if not port.accessible]:
        yield (
            f"the files in /dev/infiniband for {first_few(denied)} are missing or denied; "
            "load ib_uverbs, or pass them into the container"
        )
    if not active:
        return
    if isinstance(found.memlock_bytes, int) and found.memlock_bytes < _COMFORTABLE_MEMLOCK_BYTES:
        yield (
            f"RDMA locks memory, and `ulimit -l` allows {format_size(found.memlock_bytes)}; "
            "make it unlimited (Docker: --ulimit memlock=-1)"
        )
    if found.driver and not found.driver.open_source and not found.peer_memory:
        yield (
            "GPUDirect RDMA is off: nvidia_peermem is not loaded, and this driver has no DMA-BUF; "
            "run `modprobe nvidia-peermem`"
        )
