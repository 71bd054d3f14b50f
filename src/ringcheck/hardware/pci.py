"""Where a device sits in the PCI tree, and the links between it and the CPU."""

import re
from pathlib import Path

from ringcheck.hardware.kernel_files import at, read_number
from ringcheck.model.launch.topology import PciDevice, PciLink

_BUS_ID = re.compile(r"([0-9a-f]{4,8}):([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])")
_ROOT_COMPLEX = re.compile(r"pci[0-9a-f]{4,8}:[0-9a-f]{2}")
_MAX_LANES = 32  # a device without a link reports 0, 63 or 255


def plain_bus_id(text: str) -> str:
    """Returns it as sysfs spells it. NVML writes capitals, and a domain of eight digits."""
    match = _BUS_ID.fullmatch(text.lower())
    return f"{int(match[1], 16):04x}:{match[2]}" if match else text


def device_folder(bus_id: str) -> Path:
    return at("/sys/bus/pci/devices") / bus_id


def bus_id_behind(link: Path) -> str | None:
    """Returns the PCI device that a `device` link leads to, or that lies above its target."""
    return next((part for part in reversed(link.resolve().parts) if _BUS_ID.fullmatch(part)), None)


def read_device(bus_id: str, *, is_virtual: bool) -> PciDevice:
    folder = device_folder(bus_id).resolve()
    bridges = [parent for parent in folder.parents if _BUS_ID.fullmatch(parent.name)]
    roots = [part for part in folder.parts if _ROOT_COMPLEX.fullmatch(part)]
    # A link joins a device, or a switch's upstream port, to the port above it. A hypervisor
    # invents the figures of its bridges.
    chain = [folder] if is_virtual else [folder, *bridges]
    ends = [chain[index : index + 2] for index in range(0, len(chain), 2)]
    links = {pair[0]: link for pair in ends if (link := _link_between(pair))}
    numa_node = read_number(folder / "numa_node")
    lost = (
        (lanes, link.lanes)
        for lower, link in links.items()
        if not is_virtual and 0 < (lanes := _lanes(lower / "current_link_width")) < link.lanes
    )
    return PciDevice(
        bus_id=bus_id,
        above=(*roots[:1], *(bridge.name for bridge in reversed(bridges))),
        numa_node=None if numa_node is None else int(numa_node),
        link=min(links.values(), key=lambda link: link.gt_per_s * link.lanes, default=None),
        lanes_lost=next(lost, None),
    )


def _link_between(ends: list[Path]) -> PciLink | None:
    """Returns the most that both ends can do. The present speed is no guide: idle GPUs lower it."""
    speeds = [speed for end in ends if (speed := read_number(end / "max_link_speed"))]
    widths = [lanes for end in ends if (lanes := _lanes(end / "max_link_width"))]
    return PciLink(min(speeds), min(widths)) if speeds and widths else None


def _lanes(path: Path) -> int:
    lanes = int(read_number(path) or 0)
    return lanes if lanes <= _MAX_LANES else 0
