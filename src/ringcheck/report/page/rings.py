"""The rings of debug logs and graph files, laid out for drawing."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from ringcheck.model.explain.debug_log import Communicator
from ringcheck.model.explain.topology import RING_PATTERN, Graph
from ringcheck.model.units import counted
from ringcheck.report.explain_topology import describe_search, graph_name, stop_name
from ringcheck.results.logs import Logs

NODE_RADIUS = 13

_MAX_GROUPS = 12
_MAX_ORDERS = 12
_MAX_IN_CIRCLE = 32


class Circle:
    def __init__(self, stops: Sequence[str]) -> None:
        radius = max(46, len(stops) * NODE_RADIUS * 3.6 / math.tau)
        centre = radius + NODE_RADIUS + 2
        step, gap = math.tau / len(stops), (NODE_RADIUS + 2) / radius

        def at(angle: float) -> tuple[float, float]:
            x, y = centre + radius * math.sin(angle), centre - radius * math.cos(angle)
            return round(x, 1), round(y, 1)

        self.size, self.radius = math.ceil(2 * centre), round(radius, 1)
        self.nodes = [(*at(i * step), stop.rpartition(" ")[2]) for i, stop in enumerate(stops)]
        self.arcs = [(*at(i * step + gap), *at((i + 1) * step - gap)) for i in range(len(stops))]


class Way:
    """An order of devices, and how many channels take it. Without a circle it is a chain."""

    def __init__(self, stops: Sequence[str], channels: int, *, closed: bool) -> None:
        self.stops, self.channels = stops, counted(channels, "channel")
        self.circle = Circle(stops) if closed and 2 <= len(stops) <= _MAX_IN_CIRCLE else None


@dataclass(frozen=True)
class Group:
    title: str
    source: str
    facts: list[str]
    fallback: bool
    ways: list[Way]
    more_ways: int


def ring_groups(logs: Logs) -> tuple[list[Group], int]:
    """Each distinct layout once, and how many more there are than fit."""
    distinct: dict[Communicator | Graph, str] = {}
    for source, each in logs.communicators:
        if each.rings or each.ring_search:
            distinct.setdefault(replace(each, id=None, line=None), source)
    for source, graph in logs.graphs:
        if graph.channels:
            distinct.setdefault(replace(graph, line=0), source)
    groups = [
        _of_graph(layout, source) if isinstance(layout, Graph) else _of_log(layout, source)
        for layout, source in list(distinct.items())[:_MAX_GROUPS]
    ]
    return groups, len(distinct) - len(groups)


def _of_log(each: Communicator, source: str) -> Group:
    searches = (("ring", each.ring_search), ("tree", each.tree_search))
    facts = [f"{name} search: {describe_search(search)}" for name, search in searches if search]
    if each.coll_channels:
        facts.append(f"in use: {counted(each.coll_channels, 'collective channel')}")
    orders = Counter(each.rings)
    ways = [
        Way([*map(str, order), *["…"] * each.rings_cut], count, closed=not each.rings_cut)
        for order, count in orders.most_common(_MAX_ORDERS)
    ]
    title = "Communicator" + (f" of {counted(each.ranks, 'rank')}" if each.ranks else "")
    title += f" on {counted(each.host_count, 'host')}" if each.host_count else ""
    return Group(title, source, facts, each.fallback, ways, len(orders) - len(ways))


def _of_graph(graph: Graph, source: str) -> Group:
    orders = Counter(graph.channels)
    ways = []
    for order, count in orders.most_common(_MAX_ORDERS):
        # A channel that leaves through the network closes on another host.
        closed = graph.search.pattern == RING_PATTERN and all(s.kind == "gpu" for s in order)
        ways.append(Way([stop_name(stop) for stop in order], count, closed=closed))
    facts = [describe_search(graph.search)]
    title = f"Graph: {graph_name(graph)}"
    return Group(title, source, facts, graph.search.is_fallback, ways, len(orders) - len(ways))
