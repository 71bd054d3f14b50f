"""What the facts of a debug log, a status report, a topology or a graph show."""

from collections.abc import Iterable, Iterator

from ringcheck.analysis.rules.topology import RULES
from ringcheck.model.explain.debug_log import Communicator, DebugLog
from ringcheck.model.explain.ras import RasReport, RasTrouble
from ringcheck.model.explain.topology import RING_ID, TREE_ID, Graph, Node, Stop
from ringcheck.model.run.findings import Evidence, Finding
from ringcheck.model.units import counted, name_ranks

_FALLBACK = next(rule for rule in RULES if rule.code == "graph_fallback")
_NARROW_WIDTHS = ("1", "2", "4")
_LOOK_AT_IT = "see whether that process is alive, and take its stack with `py-spy dump --native`"

_RAS: dict[RasTrouble, tuple[str, str, str]] = {
    "dead": ("rank_died", "considered dead", "read that process's log, and dmesg there"),
    "missing": ("rank_unresponsive", "no answer", _LOOK_AT_IT),
    "error": (
        "rank_error",
        "an error",
        "read that rank's first NCCL WARN, which gives the cause",
    ),
    "behind": (
        "rank_behind",
        "fewer calls launched than by the others",
        "ask again, since a running job shows this too; if the counts stay the same, that rank "
        "holds up the rest",
    ),
    "status": (
        "rank_status",
        "a status unlike the others'",
        "ask again to see whether it stays; it is usual while a communicator starts or ends",
    ),
}


def fallback_finding(evidence: Evidence) -> Finding:
    return Finding.of(_FALLBACK.code, _FALLBACK.message, advice=_FALLBACK.advice, evidence=evidence)


def early_end_finding(evidence: Evidence) -> Finding:
    message = "the library began to initialise, and the log ends before any communicator is made"
    return Finding.of("init_unfinished", message, evidence=evidence)


def unlisted_start_finding(ranks: int, evidence: Evidence) -> Finding:
    message = f"{counted(ranks, 'rank')} never finished initialising, past those that are listed"
    return Finding.of("init_unfinished", message, evidence=evidence)


def debug_findings(
    log: DebugLog, communicators: Iterable[Communicator], path: str
) -> Iterator[Finding]:
    for each in communicators:
        if each.unfinished_ranks:
            yield Finding.of(
                "init_unfinished",
                f"{name_ranks(each.unfinished_ranks)} never finished initialising",
                ranks=each.unfinished_ranks,
                evidence=Evidence(path, each.line),
            )
    for transport in log.transports:
        if transport.gpu_direct is False:
            sockets = "Socket" in transport.name
            yield Finding.of(
                "socket_transport" if sockets else "no_gpudirect",
                f"traffic over {transport.name} "
                + ("uses TCP, not RDMA" if sockets else "is copied through host memory"),
                evidence=Evidence(path, transport.line, transport.text),
            )
    if log.left_out_from:
        yield Finding.of(
            "not_all_listed",
            "the log has more communicators, hosts or choices than are listed",
            advice="split the log to see the rest; all of it was searched for messages",
            evidence=Evidence(path, log.left_out_from),
        )


def ras_findings(report: RasReport, path: str) -> Iterator[Finding]:
    for problem in sorted(report.problems, key=lambda problem: list(_RAS).index(problem.kind)):
        code, what, advice = _RAS[problem.kind]
        who = name_ranks(problem.ranks) if problem.ranks else "part of the job"
        more = ", ..." if problem.processes[3:] else ""
        where = f" ({', '.join(problem.processes[:3])}{more})" if problem.processes else ""
        detail = f" ({problem.detail})" if problem.detail and problem.kind != "missing" else ""
        yield Finding.of(
            code,
            f"{who}{where}: {what}{detail}",
            advice=advice,
            ranks=problem.ranks,
            hosts=problem.hosts,
            evidence=Evidence(path, problem.line, problem.text),
        )
    if not report.complete:
        yield Finding.of(
            "truncated",
            "the status report is cut off",
            advice="ask again, with a longer timeout",
            evidence=Evidence(path),
        )


def topology_findings(system: Node, path: str) -> Iterator[Finding]:
    nodes = list(system.walk())
    narrow = [n for n in nodes if n.holds_gpu and n.attributes.get("link_width") in _NARROW_WIDTHS]
    unlinked = [node for node in nodes if any(link.count == 0 for link in node.links)]
    for gpus, what in (narrow, "a PCIe link of 4 lanes or fewer"), (unlinked, "a link of count 0"):
        if gpus:
            yield Finding.of(
                "weak_link",
                f"{counted(len(gpus), 'GPU has', 'GPUs have')} {what}",
                evidence=Evidence(path, gpus[0].line),
            )


def graph_findings(graphs: tuple[Graph, ...], path: str) -> Iterator[Finding]:
    if fallen := next((graph for graph in graphs if graph.search.is_fallback), None):
        yield fallback_finding(Evidence(path, fallen.line))
    whole = [
        channel for graph in graphs if graph.id in (RING_ID, TREE_ID) for channel in graph.channels
    ]
    for graph in graphs:
        if flaw := _flaw(graph, whole[0] if whole else ()):
            yield Finding.of(
                "invalid_graph",
                f"graph {graph.id} {flaw}",
                severity="warning",
                advice="start from a dump (NCCL_GRAPH_DUMP_FILE), and only reorder its elements",
                evidence=Evidence(path, graph.line),
            )


def _flaw(graph: Graph, first_channel: tuple[Stop, ...]) -> str | None:
    if graph.search.channels != len(graph.channels):
        return f"states {graph.search.channels} channels and lists {len(graph.channels)}"
    visits = [[stop for stop in channel if stop.kind == "gpu"] for channel in graph.channels]
    if graph.id in (RING_ID, TREE_ID):
        if any(len(set(gpus)) < len(gpus) for gpus in visits):
            return "visits a GPU twice in one channel"
        expected = {stop for stop in first_channel if stop.kind == "gpu"}
        if any(set(gpus) != expected for gpus in visits):
            return "visits other GPUs than the file's first channel"
    return None
