"""Edits the graph and topology XML that a library dumped, for the library to read back."""

from collections.abc import Iterator
from pathlib import Path

from ringcheck.formats.text import read_text
from ringcheck.formats.topology import device_number
from ringcheck.formats.xml_tree import Element, parse_xml
from ringcheck.model.errors import UsageError
from ringcheck.model.experiments.experiment import GraphEdit, TopologyEdit
from ringcheck.model.experiments.orders import resolve_order
from ringcheck.model.explain.topology import GRAPH_NAMES, RING_ID


class CannotApplyError(Exception):
    """The edit makes no sense for this dump. The message says why."""


def read_dump(path: Path) -> Element | None:
    """Returns the root element, or None if the library wrote no such file or not all of it."""
    try:
        root, damage = parse_xml(read_text(path))
    except UsageError:
        return None
    return None if damage else root


def write_xml(element: Element, indent: str = "") -> bytes:
    """Returns XML for the library's parser, which takes no declaration, tab or entity."""
    attributes = "".join(f' {name}="{value}"' for name, value in element.attributes.items())
    start = f"{indent}<{element.tag}{attributes}"
    inner = b"".join(write_xml(child, indent + "  ") for child in element.children).decode()
    return (f"{start}>\n{inner}{indent}</{element.tag}>\n" if inner else f"{start}/>\n").encode()


def edit_graphs(graphs: Element, edit: GraphEdit, topology: Element | None, ranks: int) -> None:
    """Edits `graphs` in place. `topology` gives each device's rank where the graphs do not."""
    graphs.children = [
        graph for graph in graphs.children if edit.keep is None or graph.integer("id") in edit.keep
    ]
    for id, order in edit.orders.items():
        _keep_one_channel(_with_channels(graphs, id), resolve_order(order, ranks), topology, ranks)
    for channel in graphs.find_all("channel"):
        if len(gpus := list(channel.find_all("gpu"))) < ranks:
            for gpu in gpus:  # other hosts read the same file, and have other ranks
                gpu.attributes.pop("rank", None)
    if edit.bad_device is not None:
        for gpu in list(_with_channels(graphs, RING_ID).find_all("gpu"))[:1]:
            gpu.attributes = {"dev": hex(edit.bad_device)}  # a rank would win over the device


def _with_channels(graphs: Element, id: int) -> Element:
    for graph in graphs.children:
        if graph.integer("id") == id and graph.children:
            return graph
    raise CannotApplyError(f"the baseline's dump has no {GRAPH_NAMES[id]}")


def _keep_one_channel(
    graph: Element, order: tuple[int, ...], topology: Element | None, ranks: int
) -> None:
    channel = graph.children[0]
    gpus = _by_rank(list(channel.find_all("gpu")), topology)
    if len(gpus) != ranks:
        raise CannotApplyError(
            f"a graph orders the ranks of one host, which has {len(gpus)} of the {ranks} ranks"
        )
    if len(order) != ranks:
        raise CannotApplyError(f"its order names {len(order)} ranks, and there are {ranks}")
    ordered = (gpus[rank] for rank in order)
    channel.children = [next(ordered) if stop.tag == "gpu" else stop for stop in channel.children]
    graph.children = [channel]
    graph.attributes["nchannels"] = "1"


def _by_rank(gpus: list[Element], topology: Element | None) -> list[Element]:
    described = topology.find_all("gpu") if topology else ()
    ranks = {gpu.integer("dev"): gpu.integer("rank") for gpu in described}

    def rank(gpu: Element) -> int:
        device = device_number(gpu)
        known = (gpu.integer("rank"), ranks.get(device), device, 0)
        return next(value for value in known if value is not None)

    return sorted(gpus, key=rank)


def edit_topology(system: Element, edit: TopologyEdit) -> None:
    # Links stay, with a new count: for a GPU without any, the library asks the driver again.
    links = list(system.find_all("nvlink", "xgmi"))
    if edit.gpu_links is not None:
        if not links and edit.pcie_width is None and edit.pcie_speed is None:
            raise CannotApplyError("the GPUs have no NVLink or xGMI")
        for link in links:
            link.attributes["count"] = str(edit.gpu_links)
    for slot in gpu_slots(system):
        if edit.pcie_width is not None:
            slot.attributes["link_width"] = str(edit.pcie_width)
        if edit.pcie_speed is not None:
            slot.attributes["link_speed"] = f"{edit.pcie_speed:.1f} GT/s PCIe"


def gpu_slots(element: Element) -> Iterator[Element]:
    """Yields one PCI device per GPU. Ranks that share a GPU have a `gpu` element each."""
    if element.tag == "pci" and any(child.tag == "gpu" for child in element.children):
        yield element
    for child in element.children:
        yield from gpu_slots(child)
