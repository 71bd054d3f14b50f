"""The ports of InfiniBand, RoCE and EFA devices."""

import os

from ringcheck.hardware.kernel_files import at, entries, read, read_number
from ringcheck.hardware.pci import bus_id_behind, read_device
from ringcheck.model.launch.topology import RdmaPort


def read_rdma_ports(*, is_virtual: bool) -> tuple[RdmaPort, ...]:
    # A container sees every device in /sys, but only those that it was given in /dev.
    accessible = {
        read(verbs / "ibdev")
        for verbs in entries(at("/sys/class/infiniband_verbs"))
        if os.access(at("/dev/infiniband") / verbs.name, os.R_OK | os.W_OK)
    }
    ports = []
    for device in entries(at("/sys/class/infiniband")):
        bus_id = bus_id_behind(device / "device")
        pci = read_device(bus_id, is_virtual=is_virtual) if bus_id else None
        for port in entries(device / "ports"):
            state = read(port / "state")  # 4: ACTIVE
            ports.append(
                RdmaPort(
                    name=f"{device.name}:{port.name}",
                    state=state and state.rpartition(" ")[2],
                    link_layer=read(port / "link_layer"),
                    gbit_per_s=read_number(port / "rate"),  # 400 Gb/sec (4X NDR)
                    firmware=read(device / "fw_ver"),
                    accessible=device.name in accessible,
                    pci=pci,
                )
            )
    return tuple(ports)
