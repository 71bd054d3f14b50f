"""NVIDIA's GPUs, through NVML."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ringcheck.formats.gpu_tools import Device
from ringcheck.host.gpus.survey import GpuInventory, as_gpu, cut_short
from ringcheck.host.gpus.visibility import CUDA, cuda_selection
from ringcheck.host.tools import NoAnswerError, probe, without

_DEVICE_NODES = Path("/dev")


def survey(env: Mapping[str, str]) -> GpuInventory:
    import pynvml

    problems: list[str] = []
    value = env.get(CUDA)
    try:
        cards = _read_nvml(pynvml, problems)
    except pynvml.NVMLError as error:
        absent = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
        has_signs = error.value not in absent or any(_device_nodes())
        if not has_signs or value in ("", "-1"):
            return GpuInventory()
        problem = f"there are signs of an NVIDIA GPU, but NVML failed: {error}"
        return GpuInventory(problems=(problem,), known=False)

    # A card that failed to initialise keeps its node. A device cgroup denies access to the node.
    if not (cards or problems) and any(os.access(node, os.R_OK) for node in _device_nodes()):
        problems.append("an NVIDIA GPU has a device node, but NVML shows none")
    missing = list(problems)
    if value and value.startswith("MIG-"):
        devices = [device for card in cards for device in card]
    else:
        devices = _in_cuda_order([card[0] for card in cards], env, problems)
    present = len(devices)
    if value is not None:
        devices = [devices[i] for i in cuda_selection(value, [device.uuid for device in devices])]
        dropped = cut_short(CUDA, value, len(devices), present + len(missing))
        problems += dropped
        # A list that is whole may leave a bad card out on purpose.
        missing = missing + dropped if dropped else []
    # A UUID means the same device whatever CUDA_DEVICE_ORDER says.
    visible = tuple(as_gpu(device, "nvidia", str(device.uuid)) for device in devices)
    hidden = present - len(visible)
    return GpuInventory(visible, "nvidia", "NVML", (*problems,), hidden=hidden, missing=(*missing,))


def _device_nodes() -> list[Path]:
    return list(_DEVICE_NODES.glob("nvidia[0-9]*"))


def _read_nvml(nvml: Any, problems: list[str]) -> list[list[Device]]:
    """For each card that CUDA can use, in PCI order: the card, or else its MIG instances."""
    nvml.nvmlInit()
    try:
        cards = []
        for index in range(nvml.nvmlDeviceGetCount()):
            try:
                devices = _read_card(nvml, nvml.nvmlDeviceGetHandleByIndex(index))
            except nvml.NVMLError as error:
                # A scheduler's device cgroup denies the other jobs' cards; CUDA skips them too.
                if error.value != nvml.NVML_ERROR_NO_PERMISSION:
                    problems.append(f"NVIDIA GPU {index} does not answer: {error}")
                continue
            if devices:
                cards.append(devices)
            else:
                problems.append(f"NVIDIA GPU {index} is in MIG mode but has no instance")
        return cards
    finally:
        nvml.nvmlShutdown()


def _read_card(nvml: Any, card: object) -> list[Device]:
    def optional(query: Callable[..., Any], *args: object) -> Any:
        try:
            return query(*args)
        except nvml.NVMLError as error:
            if error.value in (nvml.NVML_ERROR_GPU_IS_LOST, nvml.NVML_ERROR_RESET_REQUIRED):
                raise
            return None

    capability = optional(nvml.nvmlDeviceGetCudaComputeCapability, card)
    whole = Device(architecture="sm_{}{}".format(*capability) if capability else None)
    handles = [card]
    mig_mode = optional(nvml.nvmlDeviceGetMigMode, card)
    if mig_mode and mig_mode[0] == nvml.NVML_DEVICE_MIG_ENABLE:
        slots = range(nvml.nvmlDeviceGetMaxMigDeviceCount(card))
        handles = [optional(nvml.nvmlDeviceGetMigDeviceHandleByIndex, card, i) for i in slots]
    return [
        replace(
            whole,
            uuid=nvml.nvmlDeviceGetUUID(handle),
            name=optional(nvml.nvmlDeviceGetName, handle),
            memory_bytes=getattr(optional(nvml.nvmlDeviceGetMemoryInfo, handle), "total", None),
        )
        for handle in handles
        if handle is not None
    ]


def _in_cuda_order(
    devices: list[Device], env: Mapping[str, str], problems: list[str]
) -> list[Device]:
    """CUDA puts the fastest first, by a rule of its own. Among equals, that is PCI order."""
    if env.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" or len({d.name for d in devices}) < 2:
        return devices
    try:
        order = probe("cuda_order", env=without(env, CUDA))["uuids"]
    except NoAnswerError as error:
        problems.append(
            f"the GPUs differ and CUDA did not say how it numbers them ({error}); "
            "set CUDA_DEVICE_ORDER=PCI_BUS_ID"
        )
        return devices
    return sorted(devices, key=lambda d: order.index(d.uuid) if d.uuid in order else len(order))
