"""NVIDIA's GPUs and their NVLinks, through NVML."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ringcheck.hardware.kernel_files import read
from ringcheck.hardware.pci import device_folder, read_device
from ringcheck.model.launch.topology import SWITCH, WiredGpu

_SWITCH_CLASS = "0x068000"


@contextmanager
def nvml_cards() -> Iterator[tuple[Any, list[object]]]:
    """Yields NVML, and the handles of the cards that answer. Without a driver there are none."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        yield pynvml, []
        return
    try:
        cards = []
        with suppress(pynvml.NVMLError):
            for index in range(pynvml.nvmlDeviceGetCount()):
                with suppress(pynvml.NVMLError):
                    cards.append(pynvml.nvmlDeviceGetHandleByIndex(index))
        yield pynvml, cards
    finally:
        pynvml.nvmlShutdown()


def read_nvidia_gpus(only: Collection[str] | None, *, is_virtual: bool) -> list[WiredGpu]:
    gpus = []
    with nvml_cards() as (nvml, cards):
        for card in cards:
            with suppress(nvml.NVMLError):
                bus_id = _bus_id(nvml.nvmlDeviceGetPciInfo(card))
                if only is None or bus_id in only:
                    major, minor = nvml.nvmlDeviceGetCudaComputeCapability(card)
                    gpu = WiredGpu(
                        pci=read_device(bus_id, is_virtual=is_virtual),
                        architecture=f"sm_{major}{minor}",
                        links=dict(Counter(_peers(nvml, card))),
                    )
                    gpus.append(gpu)
    return gpus


def _peers(nvml: Any, card: object) -> Iterator[str]:
    """Yields the far end of each working link."""
    for link in range(nvml.NVML_NVLINK_MAX_LINKS):
        with suppress(nvml.NVMLError):  # the card has no such link
            if nvml.nvmlDeviceGetNvLinkState(card, link) == nvml.NVML_FEATURE_ENABLED:
                yield _peer(nvml, card, link)


def _peer(nvml: Any, card: object, link: int) -> str:
    """Like NCCL, takes a peer that this system cannot see for a switch."""
    with suppress(nvml.NVMLError):
        kind = nvml.nvmlDeviceGetNvLinkRemoteDeviceType(card, link)
        if kind == nvml.NVML_NVLINK_DEVICE_TYPE_SWITCH:
            return SWITCH
    bus_id = _bus_id(nvml.nvmlDeviceGetNvLinkRemotePciInfo(card, link))
    pci_class = read(device_folder(bus_id) / "class")
    return SWITCH if pci_class in (None, _SWITCH_CLASS) else bus_id


def _bus_id(pci_info: Any) -> str:
    return f"{pci_info.domain:04x}:{pci_info.bus:02x}:{pci_info.device:02x}.0"
