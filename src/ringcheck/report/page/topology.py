"""A topology as a tree from the CPUs to the devices, with the GPUs' own links beside it."""

from collections import Counter
from dataclasses import dataclass

from ringcheck.model.explain.topology import Node
from ringcheck.model.units import first_few
from ringcheck.report.explain_topology import LINK_NAMES, node_words
from ringcheck.results.logs import Logs

BOX_WIDTH, BOX_HEIGHT = 196, 34
MAX_TITLE = 26  # characters that fit in a box

_COLUMN, _ROW = 220, 42
_MAX_DRAWN = 16
_MAX_DEPTH = 8
_MAX_ROWS = 128
_SWITCH = "switches"


@dataclass(frozen=True)
class Box:
    x: float
    y: float  # of its middle
    kind: str  # host, gpu, net or switch
    title: str
    detail: str


@dataclass(frozen=True)
class Drawings:
    drawn: list["Drawing"]
    left_out: list[str]  # a file of each topology for which there was no room


def drawings(logs: Logs) -> Drawings | None:
    """Draws each distinct topology once."""
    distinct: dict[str, tuple[list[str], Node]] = {}
    for source, system in logs.topologies:
        distinct.setdefault(repr(system), ([], system))[0].append(source)
    found = list(distinct.values())
    drawn = [Drawing(*each) for each in found[:_MAX_DRAWN]]
    return Drawings(drawn, [sources[0] for sources, _ in found[_MAX_DRAWN:]]) if drawn else None


class Drawing:
    def __init__(self, sources: list[str], system: Node) -> None:
        self.source = first_few(dict.fromkeys(sources))
        self.boxes: list[Box] = []
        self.wires: list[str] = []  # SVG paths
        self.links: list[tuple[str, int, str]] = []  # path, count, description
        self.cut = False
        self._rows = 0
        self._gpus: dict[str, tuple[Box, Node]] = {}  # by bus id
        self._last_column = min(max(map(_depth, system.children), default=0), _MAX_DEPTH)
        for child in system.children:
            self._place(child, 0)
        self.height = max(self._rows, 1) * _ROW
        self.width: float = self._last_column * _COLUMN + BOX_WIDTH + 2
        self._link_gpus()

    def _place(self, node: Node, column: int) -> Box | None:
        if self._rows >= _MAX_ROWS or column > _MAX_DEPTH:
            self.cut = True
            return None
        below = [box for child in _branches(node) if (box := self._place(child, column + 1))]
        y = (below[0].y + below[-1].y) / 2 if below else (self._rows + 0.5) * _ROW
        self._rows += not below
        kind, title, detail = _describe(node)
        x = 1 + _COLUMN * (self._last_column if kind in ("gpu", "net") else column)
        box = Box(x, y, kind, title, detail)
        self.boxes.append(box)
        bend = (_COLUMN - BOX_WIDTH) / 2
        self.wires += [f"M{x + BOX_WIDTH} {y}h{bend}V{to.y}H{to.x}" for to in below]
        if kind == "gpu":
            self._gpus[node.attributes.get("busid", "").lower()] = box, node
        return box

    def _link_gpus(self) -> None:
        counts: Counter[tuple[str, str, str]] = Counter()
        for bus_id, (_, node) in self._gpus.items():
            for link in (link for part in node.walk() for link in part.links):
                target = _SWITCH if link.to_switch else (link.target or "").lower()
                counts[bus_id, target, link.kind] += 1 if link.count is None else link.count
        edge = self.width - 1
        switch = Box(edge + 50, self.height / 2, "switch", "GPU switches", "")
        for (bus_id, target, kind), count in counts.items():
            box, name = self._gpus[bus_id][0], f"{LINK_NAMES.get(kind, kind)} x{count}"
            if target == _SWITCH:
                bends = f"{edge + 30} {box.y} {edge + 20} {switch.y}"
                path = f"M{edge} {box.y}C{bends} {switch.x} {switch.y}"
                self._add_link(
                    path, count, f"{box.title} to switches: {name}", switch.x + BOX_WIDTH
                )
            elif target in self._gpus and (bus_id < target or (target, bus_id, kind) not in counts):
                peer = self._gpus[target][0]
                bulge = edge + 24 + abs(peer.y - box.y) * 0.4
                path = f"M{edge} {box.y}C{bulge} {box.y} {bulge} {peer.y} {edge} {peer.y}"
                self._add_link(path, count, f"{box.title} to {peer.title}: {name}", bulge)
        if any(target == _SWITCH for _, target, _ in counts):
            self.boxes.append(switch)

    def _add_link(self, path: str, count: int, description: str, reach: float) -> None:
        self.links.append((path, count, description))
        self.width = max(self.width, reach + 2)


def _devices(node: Node) -> list[Node]:
    """The GPU or the network ports that a PCI slot or a NIC stands for."""
    if node.kind == "nic":
        return list(node.children)
    if node.kind != "pci" or any(child.kind == "pci" for child in node.children):
        return []
    return [part for part in node.walk() if part.kind in ("gpu", "net")]


def _branches(node: Node) -> tuple[Node, ...]:
    return () if _devices(node) else node.children


def _depth(node: Node) -> int:
    return max((1 + _depth(child) for child in _branches(node)), default=0)


def _describe(node: Node) -> tuple[str, str, str]:
    """Returns the kind, the title and the detail of a node's box."""
    words = node_words(node)
    if devices := _devices(node):
        names = ", ".join(" ".join(node_words(device)) for device in devices)
        slot = [word for word in words[1:] if word != node.pci_class]
        direct = ["GDR"] * any(device.gpu_direct for device in devices)
        return devices[0].kind, names, " ".join(slot + direct)
    kind = "gpu" if node.holds_gpu else "net" if node.pci_class == "NIC" else "host"
    return kind, " ".join(words[:2]), " ".join(words[2:] + ["GPUDirect"] * node.gpu_direct)
