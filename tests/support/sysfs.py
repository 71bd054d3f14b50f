"""Made-up /sys, /proc and /dev trees, laid out as the kernel does it, for hardware that we lack."""

import os
import struct

_NVIDIA = "NVRM version: NVIDIA UNIX {}  {}  Release Build\nGCC version:  gcc version 12.2.0 \n"


def bus(number):
    return f"0000:{number:02x}:00.0"


def pci_config(acs_control):
    """Error reporting comes first among the extended capabilities, then ACS."""
    config = bytearray(4096)
    struct.pack_into("<I", config, 0x100, 0x148 << 20 | 1 << 16 | 0x01)
    struct.pack_into("<IHH", config, 0x148, 1 << 16 | 0x0D, 0x5F, acs_control)
    return bytes(config)


class Tree:
    def __init__(self, root):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)

    def write(self, folder, **files):
        folder = self.root / folder
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            data = content if isinstance(content, bytes) else f"{content}\n".encode()
            (folder / name).write_bytes(data)
        return folder

    def link(self, path, target):
        path = self.root / path
        if not path.is_symlink():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(os.path.relpath(target, path.parent.resolve()))

    def pci(self, number, **files):
        """Changes the files of a device that is there."""
        return self.write(f"sys/bus/pci/devices/{bus(number)}", **files)

    def device(self, number, switch, numa_node=0, speed="32.0 GT/s PCIe"):
        """Above it: a root port (bus 0xe0 + switch), a switch (0xd0 +), and a port (0x80 +)."""
        folder = f"sys/devices/pci0000:{0xE0 + switch:02x}"
        for each in (0xE0 + switch, 0xD0 + switch, 0x80 + number, number):
            folder += f"/{bus(each)}"
            files = {"class": "0x030200" if each == number else "0x060400", "config": pci_config(0)}
            files |= {"max_link_speed": speed, "max_link_width": 16, "current_link_width": 16}
            files |= {"current_link_speed": "2.5 GT/s PCIe", "numa_node": numa_node}
            self.link(f"sys/bus/pci/devices/{bus(each)}", made := self.write(folder, **files))
        return made

    def port(self, index, switch=None, state="4: ACTIVE", gbit=400, **place):
        """mlx5_INDEX, on bus 0x40 + index."""
        name = f"mlx5_{index}"
        device = self.device(0x40 + index, index if switch is None else switch, **place)
        folder = self.write(device / "infiniband" / name, fw_ver="28.39.1002")
        self.link(folder / "device", device)
        self.link(f"sys/class/infiniband/{name}", folder)
        rate = f"{gbit} Gb/sec (4X NDR)"
        self.write(folder / "ports/1", state=state, rate=rate, link_layer="InfiniBand")
        self.write(f"sys/class/infiniband_verbs/uverbs{index}", ibdev=name)
        self.write("dev/infiniband", **{f"uverbs{index}": ""})
        return self

    def nvidia_driver(self, version="550.54.15", is_open=True):
        build = "Open Kernel Module for x86_64" if is_open else "x86_64 Kernel Module"
        self.write("proc/driver/nvidia", version=_NVIDIA.format(build, version))
        return self

    def amd_gpus(self, count, target=90402, firmware=177, xgmi=True):
        """Card N is on bus N, behind switch N, with one link to each other card."""
        self.write("sys/module/amdgpu", version="6.12.12")
        self.kfd_node(0, simd_count=0, cpu_cores_count=64)
        for card in range(count):
            self.device(card, card)
            traits = {"gfx_target_version": target, "fw_version": firmware}
            self.kfd_node(card + 1, simd_count=1216, location_id=card << 8, domain=0, **traits)
            self.kfd_link(card + 1, 0, type=2, weight=20)
            for peer in range(count) if xgmi else ():
                if peer != card:
                    self.kfd_link(card + 1, peer + 1)
        return self

    def kfd_node(self, number, **properties):
        text = "\n".join(f"{name} {value}" for name, value in properties.items())
        self.write(f"sys/class/kfd/kfd/topology/nodes/{number}", properties=text)

    def kfd_link(self, source, target, type=11, weight=15, count=1):
        self.kfd_node(
            f"{source}/io_links/{target}",
            type=type,
            node_to=target,
            weight=weight,
            min_bandwidth=64000,
            max_bandwidth=64000 * count,
        )

    def cpu(self, vendor="GenuineIntel", model=143, flags="fpu"):
        fields = f"vendor_id\t: {vendor}\ncpu family\t: 6\nmodel\t\t: {model}\nmodel name\t: X\n"
        self.write("proc", cpuinfo=f"processor\t: 0\n{fields}flags\t\t: {flags}\n")
        return self

    def iommu(self, number, type):
        group = self.write(f"sys/kernel/iommu_groups/{number}", **({"type": type} if type else {}))
        self.link(self.pci(number) / "iommu_group", group)
