"""The traits of the CPU that bear on traffic between devices."""

import platform
import re
from typing import NamedTuple

from ringcheck.hardware.kernel_files import at
from ringcheck.model.launch.topology import Cpu

# The first model of each generation, as NCCL tells them apart.
_INTEL: dict[int, Cpu] = {0xCF: "emerald_rapids", 0x8F: "sapphire_rapids", 0x55: "skylake"}
_NOT_X86: dict[str, Cpu] = {"aarch64": "arm", "ppc64le": "power"}
_FIRST_CPU_CHARS = 4096  # the kernel takes its time over hundreds of CPUs


class CpuTraits(NamedTuple):
    kind: Cpu | None
    is_virtual: bool


def read_cpu() -> CpuTraits:
    try:
        with at("/proc/cpuinfo").open(encoding="utf-8", errors="replace") as file:
            text = file.read(_FIRST_CPU_CHARS)
    except OSError:
        text = ""
    fields = dict(re.findall(r"^(\w[\w ]*?)\s*: (.*)$", text.partition("\n\n")[0], re.M))
    return CpuTraits(_kind(fields), "hypervisor" in fields.get("flags", "").split())


def _kind(fields: dict[str, str]) -> Cpu | None:
    vendor, model = fields.get("vendor_id"), fields.get("model", "")
    if vendor == "AuthenticAMD":
        return "amd"
    if vendor == "GenuineIntel" and fields.get("cpu family") == "6" and model.isdecimal():
        return next((kind for first, kind in _INTEL.items() if int(model) >= first), "broadwell")
    return _NOT_X86.get(platform.machine())
