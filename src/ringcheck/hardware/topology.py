"""Puts together the topology of this host."""

from collections.abc import Collection

from ringcheck.hardware.cpu import read_cpu
from ringcheck.hardware.nvlink import read_nvidia_gpus
from ringcheck.hardware.pci import plain_bus_id
from ringcheck.hardware.rdma import read_rdma_ports
from ringcheck.hardware.xgmi import read_amd_gpus
from ringcheck.model.launch.machine import Vendor
from ringcheck.model.launch.topology import Topology

_READERS = {"nvidia": read_nvidia_gpus, "amd": read_amd_gpus}


def read_topology(
    vendor: Vendor | None, bus_ids: Collection[str] | None = None, *, with_ports: bool = True
) -> Topology:
    """Returns it with this vendor's GPUs: those of `bus_ids`, or else all that answer."""
    cpu = read_cpu()
    only = None if bus_ids is None else set(map(plain_bus_id, bus_ids))
    return Topology(
        cpu=cpu.kind,
        gpus=tuple(_READERS[vendor](only, is_virtual=cpu.is_virtual)) if vendor else (),
        rdma_ports=read_rdma_ports(is_virtual=cpu.is_virtual) if with_ports else (),
    )
