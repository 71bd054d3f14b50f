"""Asks the ranks how their hosts are wired, once that can no longer delay or disturb a row."""

from collections import Counter

from msgspec.structs import replace

from ringcheck.analysis.link_bandwidth import MIN_LARGE_BYTES, RING_COLLECTIVES
from ringcheck.analysis.link_findings import (
    Rows,
    bandwidth_findings,
    payload_bytes,
    socket_findings,
)
from ringcheck.bench.builtin.engine import Engine
from ringcheck.bench.setup import EngineSetup
from ringcheck.model.bench.engine_traits import ENGINES
from ringcheck.model.bench.inspection import Inspect, Inspected
from ringcheck.model.launch.environment import changed_env
from ringcheck.model.launch.topology import Topology
from ringcheck.model.run.findings import Finding

_MAX_SECONDS = 30  # far more than a rank allows itself, whatever --timeout is


async def judge_links(engine: Engine, setup: EngineSetup, rows: Rows) -> list[Finding]:
    """Returns notes and warnings. It asks nothing where the rows are too small to show any."""
    nodes = [hello.node for hello in engine.hellos]
    crosses_hosts = len(set(nodes)) > 1
    is_large = any(
        row.bytes >= MIN_LARGE_BYTES for name in RING_COLLECTIVES for row in rows.get(name, ())
    )
    has_figures = setup.on_gpu and setup.ranks > 1 and not setup.share_gpu and is_large
    if not (has_figures or (crosses_hosts and payload_bytes(rows))):
        return []

    def request(process: int) -> Inspect:
        return Inspect(
            vendor=ENGINES[setup.engine].vendor if has_figures else None,
            bus_ids=tuple(engine.ranks[rank].bus_id or "" for rank in setup.ranks_of(process)),
            with_ports=crosses_hosts and nodes.index(nodes[process]) == process,
        )

    hosts: dict[str, Topology] = {}
    tcp_bytes: Counter[str] = Counter()
    replies = await engine.ask(request, Inspected, "the survey of the links", _MAX_SECONDS)
    for node, reply in zip(nodes, replies, strict=True):
        if reply.topology is None:
            return []
        first = hosts.get(node, replace(reply.topology, gpus=()))
        hosts[node] = replace(first, gpus=(*first.gpus, *reply.topology.gpus))
        tcp_bytes[node] += reply.tcp_bytes
    env = changed_env(setup.env)
    findings = list(socket_findings(hosts, tcp_bytes, rows, env)) if crosses_hosts else []
    # Fewer cards than ranks: some were not found, or ranks have partitions of one.
    cards = {(name, gpu.pci.bus_id) for name, host in hosts.items() for gpu in host.gpus}
    if len(cards) == setup.ranks:
        findings += bandwidth_findings(hosts, rows, env)
    return findings
