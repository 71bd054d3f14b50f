"""The settings of the system that RCCL asks for."""

import re
from collections.abc import Iterator, Mapping

from msgspec import Struct

from ringcheck.hardware.kernel_files import at, read
from ringcheck.hardware.xgmi import architecture, gpu_nodes

# With older firmware or an older ROCm, these GPUs need HSA_NO_SCRATCH_RECLAIM=1.
_MIN_FIRMWARE = {"gfx942": 177, "gfx950": 24}
_MIN_ROCM = [6, 4]
_FIRMWARE_BITS = 0x7FF


class RocmSettings(Struct, frozen=True, kw_only=True):
    iommu_pt: bool | None  # on the kernel's command line
    numa_balancing: bool | None
    firmware: int | None  # of the compute engine, the oldest among the GPUs
    lacks_no_scratch_reclaim: bool


def read_rocm_settings(version: str | None, env: Mapping[str, str]) -> RocmSettings:
    command_line, balancing = read(at("/proc/cmdline")), read(at("/proc/sys/kernel/numa_balancing"))
    firmware = [
        (architecture(node) or "", node["fw_version"] & _FIRMWARE_BITS)
        for node in gpu_nodes().values()
        if "fw_version" in node
    ]
    release = [int(number) for number in re.findall(r"\d+", version or "")]
    needs_it = any(
        number < _MIN_FIRMWARE[name] or [] < release < _MIN_ROCM
        for name, number in firmware
        if name in _MIN_FIRMWARE
    )
    return RocmSettings(
        iommu_pt="iommu=pt" in command_line.split() if command_line else None,
        numa_balancing=balancing != "0" if balancing else None,
        firmware=min((number for _, number in firmware), default=None),
        lacks_no_scratch_reclaim=needs_it and env.get("HSA_NO_SCRATCH_RECLAIM") != "1",
    )


def rocm_problems(settings: RocmSettings, *, is_virtual: bool) -> Iterator[str]:
    if settings.iommu_pt is False and not is_virtual:
        yield "the kernel's command line lacks iommu=pt, without which RCCL can hang; add it"
    if settings.numa_balancing:
        yield "NUMA balancing is on, which makes RCCL's times vary; sysctl kernel.numa_balancing=0"
    if settings.lacks_no_scratch_reclaim:
        yield "with this ROCm and firmware RCCL needs HSA_NO_SCRATCH_RECLAIM=1; set it"
