"""Topologies as trees, and graphs as the ways that their channels take."""

from collections import Counter
from collections.abc import Iterator

from rich.text import Text
from rich.tree import Tree

from ringcheck.model.explain.topology import GRAPH_NAMES, Graph, Node, Search, Stop
from ringcheck.model.units import counted
from ringcheck.report.plain import plain

LINK_NAMES = {"nvlink": "NVLink", "xgmi": "xGMI", "c2c": "C2C", "pcilink": "PCIe link"}


def topology_tree(system: Node) -> Tree:
    gpus = [node for node in system.walk() if node.holds_gpu]
    names = {
        pci.attributes.get("busid", ""): f"GPU {gpu.attributes.get('dev', '?')}"
        for pci in gpus
        for gpu in pci.children
        if gpu.kind == "gpu"
    }
    cpus = sum(node.kind == "cpu" for node in system.walk())
    title = counted(cpus, "CPU") + (f", {counted(len(gpus), 'GPU')}" if gpus else "")
    tree = Tree(Text(title), guide_style="dim")
    _grow(tree, system, names)
    return tree


def _grow(tree: Tree, node: Node, names: dict[str, str]) -> None:
    for kind in dict.fromkeys(link.kind for link in node.links):
        counts: Counter[str] = Counter()
        for link in node.links:
            if link.kind == kind:
                target = link.target or "CPU"
                peer = "switches" if link.to_switch else names.get(target, target)
                counts[peer] += 1 if link.count is None else link.count
        peers = ", ".join(f"{peer} x{count}" for peer, count in sorted(counts.items()))
        tree.add(Text(plain(f"{LINK_NAMES[kind]} to {peers}"), style="cyan"))
    for child in node.children:
        if child.kind == "nic":
            _grow(tree, child, names)
        else:
            words = node_words(child) + ["GPUDirect"] * child.gpu_direct
            label = Text(plain(" ".join(words)), style="bold" if child.kind == "gpu" else "")
            _grow(tree.add(label), child, names)


def node_words(node: Node) -> list[str]:
    """Returns the kind of the node, its number or name if it has one, and then its other facts."""

    def part(template: str, *names: str) -> str:
        values = [node.attributes.get(name, "").removesuffix(" PCIe") for name in names]
        return template.format(*values) if all(value not in ("", "-1") for value in values) else ""

    match node.kind:
        case "cpu":
            parts = ["CPU", part("{}", "numaid"), part("{}", "vendor"), part("{}", "arch")]
        case "pci":
            link = part("{} x{}", "link_speed", "link_width")
            parts = ["PCI", part("{}", "busid"), node.pci_class, link]
        case "gpu":
            architecture = part("{}", "gcn") or part("sm_{}", "sm")
            parts = ["GPU", part("{}", "dev"), part("rank {}", "rank"), architecture]
        case "net":
            parts = ["NET", part("{}", "name"), part("{} Mb/s", "speed")]
        case _:
            parts = [node.kind]
    return list(filter(None, parts))


def describe_search(search: Search) -> str:
    """`6 channels of 20 GB/s over NVL (20 GB/s over PIX between hosts)`."""
    return (
        f"{counted(search.channels or 0, 'channel')} of {search.bandwidth_intra or 0:g} GB/s over "
        f"{search.path_intra or '?'} ({search.bandwidth_inter or 0:g} GB/s over "
        f"{search.path_inter or '?'} between hosts)"
    )


def graph_name(graph: Graph) -> str:
    return GRAPH_NAMES.get(-1 if graph.id is None else graph.id, f"graph {graph.id}")


def graph_lines(graphs: tuple[Graph, ...]) -> Iterator[str]:
    for graph in graphs:
        name = graph_name(graph)
        yield f"{name}: {describe_search(graph.search) if graph.channels else 'no channels'}"
        for channel, count in Counter(graph.channels).items():
            yield f"  {' > '.join(map(stop_name, channel))}  ({counted(count, 'channel')})"


def stop_name(stop: Stop) -> str:
    if stop.rank is not None:
        return f"rank {stop.rank}"
    return f"{stop.kind.upper()} {'?' if stop.index is None else stop.index}"
