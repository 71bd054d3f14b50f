"""NVIDIA's Fabric Manager, without which CUDA does not start on a host with NVSwitches."""

import ctypes
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from ringcheck.hardware.kernel_files import at, entries, read
from ringcheck.hardware.nvlink import nvml_cards

FabricManager = Literal["failed", "not running", "starting", "running", "unknown"]

_WORST_FIRST: tuple[FabricManager, ...] = ("failed", "not running", "starting", "running")
_NVML_STATES: dict[int, FabricManager] = {1: "not running", 2: "starting", 3: "running"}
_PROCESS = "nv-fabricmanager"[:15]  # the kernel keeps that much of a name


def read_fabric_manager() -> FabricManager | None:
    """Returns None where the host needs none."""
    if states := set(_states_of_gpus()):
        return min(states, key=_WORST_FIRST.index)
    if not entries(at("/proc/driver/nvidia-nvswitch/devices")):
        return None
    names = {read(entry / "comm") for entry in entries(at("/proc")) if entry.name.isdecimal()}
    if _PROCESS in names:
        return "running"
    # A container, or `hidepid`, hides the host's processes, and the kernel's threads with them.
    return "not running" if "kthreadd" in names else "unknown"


def _states_of_gpus() -> Iterator[FabricManager]:
    """From Hopper on, each GPU knows whether it has joined the fabric."""
    with nvml_cards() as (nvml, cards):
        for card in cards:
            with suppress(nvml.NVMLError):
                info = nvml.c_nvmlGpuFabricInfo_t()
                nvml.nvmlDeviceGetGpuFabricInfo(card, ctypes.byref(info))
                if state := _NVML_STATES.get(info.state):
                    yield "failed" if state == "running" and info.status else state
