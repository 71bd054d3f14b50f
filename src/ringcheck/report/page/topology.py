"""A topology as a tree from the CPUs to the devices, with the GPUs' own links beside it."""

from collections import Counter
from dataclasses import dataclass, field

from ringcheck.model.explain.topology import Node
from ringcheck.report.explain_topology import LINK_NAMES, node_label
from ringcheck.results.logs import Logs

BOX_WIDTH, BOX_HEIGHT = 196, 34

_COLUMN, _ROW = 220, 42
_MAX_DRAWN = 4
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


@dataclass
class Drawing:
    source: str
    boxes: list[Box] = field(default_factory=list)
    wires: list[str] = field(default_factory=list)  # SVG paths
    links: list[tuple[str, int, str]] = field(default_factory=list)  # path, count, description
    width: float = 0
    height: float = 0
    cut: bool = False


def drawings(logs: Logs) -> list[Drawing]:
    distinct: dict[str, tuple[str, Node]] = {}
    for source, system in logs.topologies:
        distinct.setdefault(repr(system), (source, system))
    return [_Layout(*each).drawing for each in list(distinct.values())[:_MAX_DRAWN]]


class _Layout:
    def __init__(self, source: str, system: Node) -> None:
        self.drawing = Drawing(source)
        self._rows = 0
        self._gpus: dict[str, tuple[Box, Node]] = {}  # by bus id
        self._last_column = min(max(map(_depth, system.children), default=0), _MAX_DEPTH)
        for child in system.children:
            self._place(child, 0)
        self.drawing.height = max(self._rows, 1) * _ROW
        self.drawing.width = self._last_column * _COLUMN + BOX_WIDTH + 2
        self._link_gpus()

    def _place(self, node: Node, column: int) -> Box | None:
        if self._rows >= _MAX_ROWS or column > _MAX_DEPTH:
            self.drawing.cut = True
            return None
        below = [box for child in _branches(node) if (box := self._place(child, column + 1))]
        y = (below[0].y + below[-1].y) / 2 if below else (self._rows + 0.5) * _ROW
        self._rows += not below
        kind, title, detail = _describe(node)
        x = 1 + _COLUMN * (self._last_column if kind in ("gpu", "net") else column)
        box = Box(x, y, kind, title, detail)
        self.drawing.boxes.append(box)
        bend = (_COLUMN - BOX_WIDTH) / 2
        self.drawing.wires += [f"M{x + BOX_WIDTH} {y}h{bend}V{to.y}H{to.x}" for to in below]
        if kind == "gpu":
            self._gpus[node.attributes.get("busid", "").lower()] = box, node
        return box

    def _link_gpus(self) -> None:
        counts: Counter[tuple[str, str, str]] = Counter()
        for bus_id, (_, node) in self._gpus.items():
            for link in (link for part in node.walk() for link in part.links):
                target = _SWITCH if link.to_switch else (link.target or "").lower()
                counts[bus_id, target, link.kind] += 1 if link.count is None else link.count
        edge = self.drawing.width - 1
        switch = Box(edge + 50, self.drawing.height / 2, "switch", "GPU switches", "")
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
            self.drawing.boxes.append(switch)

    def _add_link(self, path: str, count: int, description: str, reach: float) -> None:
        self.drawing.links.append((path, count, description))
        self.drawing.width = max(self.drawing.width, reach + 2)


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
    label = node_label(node)
    if devices := _devices(node):
        slot = label.replace(" GPU", "").replace(" NIC", "") if node.kind == "pci" else ""
        names = ", ".join(map(node_label, devices))
        detail = slot.removeprefix("PCI ") + " GDR" * ("GPUDirect" in names)
        return devices[0].kind, names.replace(" GPUDirect", ""), detail
    words = label.split(" ")
    kind = "gpu" if node.holds_gpu else "net" if "NIC" in words else "host"
    return kind, " ".join(words[:2]), " ".join(words[2:])
