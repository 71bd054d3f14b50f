"""What the vendors' tools say about this machine's GPUs."""

from dataclasses import dataclass

from ringcheck.formats.gpu_tools import Device
from ringcheck.model.launch.machine import Gpu, Vendor


@dataclass(frozen=True)
class GpuInventory:
    gpus: tuple[Gpu, ...] = ()  # the visible ones, as the runtime numbers them
    vendor: Vendor | None = None  # of the visible ones
    source: str | None = None  # where the count comes from
    problems: tuple[str, ...] = ()
    known: bool = True  # False where there are signs of a GPU but no tool could count
    hidden: int = 0  # by *_VISIBLE_DEVICES or NUM_GPUS


def as_gpu(device: Device, vendor: Vendor, selector: str) -> Gpu:
    return Gpu(
        vendor=vendor,
        selector=selector,
        name=device.name,
        architecture=device.architecture,
        memory_bytes=device.memory_bytes,
    )


def cut_short(variable: str, value: str, kept: int, among: int) -> list[str]:
    """Returns a remark if the runtime drops entries. An empty value and -1 hide all on purpose."""
    entries = [entry for entry in value.split(",") if entry.strip() not in ("", "-1")]
    if kept >= len(entries) or not among:
        return []
    return [
        f"{variable}={value} has an invalid or repeated entry, "
        f"so the runtime sees {kept} of {among} GPUs"
    ]
