"""Reads the topology and graph XML of NCCL and RCCL."""

from ringcheck.formats.numbers import figure
from ringcheck.formats.xml_tree import Element
from ringcheck.model.explain.topology import Graph, Link, Node, Search, Stop

_LINKS = ("nvlink", "xgmi", "c2c", "pcilink")
_SWITCH_CLASS = "0x068000"


def read_topology(element: Element) -> Node:
    """Takes the `system` element."""
    return Node(
        kind=element.tag,
        attributes=element.attributes,
        links=tuple(_link(child) for child in element.children if child.tag in _LINKS),
        children=tuple(
            read_topology(child) for child in element.children if child.tag not in _LINKS
        ),
        line=element.line,
    )


def _link(element: Element) -> Link:
    to_switch = element.attributes.get("tclass") == _SWITCH_CLASS
    return Link(element.tag, element.attributes.get("target"), element.integer("count"), to_switch)


def read_graphs(root: Element) -> tuple[Graph, ...]:
    """Takes the `graphs` element."""
    return tuple(map(_graph, root.find_all("graph")))


def _graph(element: Element) -> Graph:
    attributes = element.attributes
    same_channels = element.integer("samechannels")
    return Graph(
        id=element.integer("id"),
        search=Search(
            pattern=element.integer("pattern"),
            channels=element.integer("nchannels"),
            bandwidth_intra=figure(attributes.get("speedintra")),
            bandwidth_inter=figure(attributes.get("speedinter")),
            path_intra=attributes.get("typeintra"),
            path_inter=attributes.get("typeinter"),
            same_channels=None if same_channels is None else bool(same_channels),
        ),
        channels=tuple(
            tuple(map(_stop, channel.find_all("gpu", "net")))
            for channel in element.find_all("channel")
        ),
        line=element.line,
    )


def _stop(element: Element) -> Stop:
    dev, rank = device_number(element), element.integer("rank")
    return Stop("gpu" if element.tag == "gpu" else "net", dev, rank)


def device_number(stop: Element) -> int | None:
    """Old dumps are decimal. Later ones are hexadecimal, and say so."""
    return stop.integer("dev", 10 if stop.attributes.get("dev", "").isdigit() else 16)
