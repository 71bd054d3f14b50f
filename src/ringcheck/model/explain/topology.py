"""A host as the library sees it, and the rings and trees that it laid over it."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

RING_ID, TREE_ID = 0, 1
GRAPH_NAMES = {RING_ID: "ring", TREE_ID: "tree", 2: "CollNet", 3: "NVLS", 4: "CollNet direct"}
RING_PATTERN = 4
TREE_PATTERNS = (1, 2, 3)
_FALLBACK_BANDWIDTH = 0.1
_PCI_CLASSES = {"0x06": "switch", "0x02": "NIC", "0x03": "GPU", "0x12": "GPU"}


class Search(Struct, frozen=True, kw_only=True):
    """The result of one graph search. Bandwidth is per channel, in GB/s."""

    pattern: int | None
    channels: int | None
    bandwidth_intra: float | None
    bandwidth_inter: float | None
    path_intra: str | None  # NVL, PIX, SYS, ...
    path_inter: str | None
    same_channels: bool | None

    @property
    def is_fallback(self) -> bool:
        return (self.channels, self.bandwidth_intra) == (1, _FALLBACK_BANDWIDTH)


class Stop(Struct, frozen=True):
    """A device on a channel's way."""

    kind: Literal["gpu", "net"]
    dev: int | None  # the system's id << 56, plus the device's index
    rank: int | None  # wins over `dev`

    @property
    def index(self) -> int | None:
        return None if self.dev is None else self.dev & ((1 << 56) - 1)


class Graph(Struct, frozen=True, kw_only=True):
    id: int | None  # a key of GRAPH_NAMES; it can repeat
    search: Search
    channels: tuple[tuple[Stop, ...], ...]
    line: int


class Link(Struct, frozen=True):
    kind: str  # nvlink, xgmi, c2c or pcilink
    target: str | None  # a bus id
    count: int | None
    to_switch: bool


class Node(Struct, frozen=True, kw_only=True):
    kind: str  # system, cpu, pci, gpu, nic or net
    attributes: dict[str, str]
    links: tuple[Link, ...]
    children: tuple["Node", ...]
    line: int

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def pci_class(self) -> str:
        return _PCI_CLASSES.get(self.attributes.get("class", "")[:4], "")

    @property
    def gpu_direct(self) -> bool:
        return self.attributes.get("gdr") == "1"

    @property
    def holds_gpu(self) -> bool:
        """Files that clouds ship have no `gpu` elements, only PCI devices of a GPU's class."""
        has_gpu = self.pci_class == "GPU" or any(child.kind == "gpu" for child in self.children)
        return self.kind == "pci" and has_gpu
