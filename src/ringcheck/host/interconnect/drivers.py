"""The GPU driver, and the module by which a NIC reaches GPU memory."""

import re

from msgspec import Struct

from ringcheck.hardware.kernel_files import at, read

# Where NCCL and RCCL look.
_PEER_MEMORY = {
    "/sys/module/nvidia_peermem/version": "nvidia_peermem",
    "/sys/kernel/mm/memory_peers/nv_mem/version": "nv_peer_mem",
    "/sys/kernel/mm/memory_peers/nv_mem_nc/version": "nv_peer_mem",
    "/sys/kernel/mm/memory_peers/amdkfd/version": "amdkfd",
    "/sys/kernel/memory_peers/amdkfd/version": "amdkfd",
    "/sys/memory_peers/amdkfd/version": "amdkfd",
}


class Driver(Struct, frozen=True, kw_only=True):
    name: str
    version: str | None  # the amdgpu that comes with the kernel has none
    open_source: bool = True


def read_driver() -> Driver | None:
    """Asks the kernel, which answers also where the vendor's tools do not."""
    if banner := read(at("/proc/driver/nvidia/version")):
        version = re.search(r" (\d+\.\d+[.\d]*) ", banner)
        is_open = "Open Kernel Module" in banner
        return Driver(name="nvidia", version=version[1] if version else None, open_source=is_open)
    if at("/sys/module/amdgpu").is_dir():
        return Driver(name="amdgpu", version=read(at("/sys/module/amdgpu/version")))
    return None


def read_peer_memory(driver: Driver | None) -> str | None:
    if found := next((name for path, name in _PEER_MEMORY.items() if read(at(path))), None):
        return found
    # Newer kernels have no such folder, and RCCL then looks for this symbol.
    symbols = read(at("/proc/kallsyms")) if driver and driver.name == "amdgpu" else None
    return "amdkfd" if re.search("[Tt] ib_register_peer_memory_client", symbols or "") else None
