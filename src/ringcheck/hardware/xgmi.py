"""AMD's GPUs and their xGMI links, from the topology that the kernel's driver publishes."""

import re
from collections.abc import Collection
from pathlib import Path

from ringcheck.hardware.kernel_files import at, entries, read
from ringcheck.hardware.pci import read_device
from ringcheck.model.launch.topology import WiredGpu

_XGMI = 11  # CRAT_IOLINK_TYPE_XGMI
_ONE_HOP_WEIGHTS = (13, 15, 41)  # the driver lists peers further away too

Properties = dict[str, int]


def gpu_nodes() -> dict[Path, Properties]:
    """Returns the nodes that are GPUs. The driver hides those that a device cgroup denies."""
    nodes = {node: _properties(node) for node in entries(at("/sys/class/kfd/kfd/topology/nodes"))}
    return {node: properties for node, properties in nodes.items() if properties.get("simd_count")}


def architecture(node: Properties) -> str | None:
    """Returns gfx90a for 90010."""
    version = node.get("gfx_target_version")
    return f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}" if version else None


def read_amd_gpus(only: Collection[str] | None, *, is_virtual: bool) -> list[WiredGpu]:
    nodes = gpu_nodes()
    bus_ids = {node.name: _bus_id(properties) for node, properties in nodes.items()}
    gpus = {}  # by bus id, since each partition of a card has a node
    for node, properties in nodes.items():
        bus_id = bus_ids[node.name]
        if bus_id in gpus or (only is not None and bus_id not in only):
            continue
        links = {}
        for link in map(_properties, entries(node / "io_links")):
            peer = bus_ids.get(str(link.get("node_to")), bus_id)
            is_direct = link.get("type") == _XGMI and link.get("weight") in _ONE_HOP_WEIGHTS
            if is_direct and peer != bus_id:
                one, together = link.get("min_bandwidth"), link.get("max_bandwidth")
                links[peer] = together // one if one and together else 1
        pci = read_device(bus_id, is_virtual=is_virtual)
        gpus[bus_id] = WiredGpu(pci=pci, architecture=architecture(properties), links=links)
    return list(gpus.values())


def _properties(folder: Path) -> Properties:
    lines = re.findall(r"^(\w+) (\d+)$", read(folder / "properties") or "", re.M)
    return {name: int(value) for name, value in lines}


def _bus_id(node: Properties) -> str:
    """Leaves out the lowest and the highest bits, where kernels put a partition's number."""
    location = node.get("location_id", 0)
    return f"{node.get('domain', 0):04x}:{location >> 8 & 0xFF:02x}:{location >> 3 & 0x1F:02x}.0"
