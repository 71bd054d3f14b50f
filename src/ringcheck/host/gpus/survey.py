"""What one vendor's tools say about this machine."""

from dataclasses import dataclass

from ringcheck.formats.gpu_tools import Device
from ringcheck.model.launch.machine import Gpu, Vendor


@dataclass(frozen=True)
class Survey:
    source: str | None = None  # the tool that answered, if one did
    present: int = 0  # hidden GPUs too
    visible: tuple[Gpu, ...] = ()
    problems: tuple[str, ...] = ()
    uncounted: bool = False  # there are signs of a GPU, but no tool answered


def as_gpu(device: Device, vendor: Vendor, selector: str) -> Gpu:
    return Gpu(
        vendor=vendor,
        selector=selector,
        name=device.name,
        architecture=device.architecture,
        memory_bytes=device.memory_bytes,
    )


def cut_short(variable: str, value: str, kept: int, among: int) -> list[str]:
    """A remark if the runtime drops entries. An empty value and -1 hide every GPU on purpose."""
    entries = [entry for entry in value.split(",") if entry.strip() not in ("", "-1")]
    if kept >= len(entries) or not among:
        return []
    return [
        f"{variable}={value} has an invalid or repeated entry, "
        f"so the runtime sees {kept} of {among} GPUs"
    ]
