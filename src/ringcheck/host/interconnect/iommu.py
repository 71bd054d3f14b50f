"""The IOMMU and ACS, either of which can send traffic between devices through the CPU."""

import struct
from collections.abc import Sequence
from typing import Literal

from ringcheck.hardware.kernel_files import at, entries, read
from ringcheck.hardware.pci import device_folder
from ringcheck.model.launch.topology import PciDevice

Iommu = Literal["off", "passthrough", "translating", "on"]  # on: a kernel too old to say how

_HEADER_BYTES = 64  # all that the kernel shows a user
_FIRST_EXTENDED_CAPABILITY, _ACS = 0x100, 0x0D
_ACS_HEADER = struct.Struct("<I2xH")  # with the control register
_REDIRECTS = 0x04 | 0x08  # requests and completions between peers


def read_iommu(devices: Sequence[PciDevice]) -> Iommu:
    """Returns how it treats these devices, or all devices if there are none."""
    groups = [device_folder(device.bus_id) / "iommu_group" for device in devices]
    groups = [
        group for group in groups or entries(at("/sys/kernel/iommu_groups")) if group.exists()
    ]
    if not groups:
        return "off"
    types = {read(group / "type") or "" for group in groups}
    if any(name.startswith("DMA") for name in types):
        return "translating"
    return "passthrough" if "identity" in types else "on"


def redirecting_bridges(devices: Sequence[PciDevice]) -> tuple[str, ...] | None:
    """Returns the switch ports above these devices where ACS is on; None if that cannot be read.

    Root ports are left out, since what reaches one passes through the CPU anyway.
    """
    found = []
    for bridge in sorted({bridge for device in devices for bridge in device.above[2:]}):
        try:
            config = (device_folder(bridge) / "config").read_bytes()
        except OSError:
            return None
        if len(config) <= _HEADER_BYTES:
            return None
        if _acs_control(config) & _REDIRECTS:
            found.append(bridge)
    return tuple(found)


def _acs_control(config: bytes) -> int:
    offset, seen = _FIRST_EXTENDED_CAPABILITY, set()
    while _FIRST_EXTENDED_CAPABILITY <= offset <= len(config) - _ACS_HEADER.size:
        if offset in seen:
            break
        seen.add(offset)
        header, control = _ACS_HEADER.unpack_from(config, offset)
        if header & 0xFFFF == _ACS:
            return int(control)
        offset = header >> 20 & 0xFFC
    return 0
