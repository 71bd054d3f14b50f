"""What `explain` prints of a single file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.console import RenderableType
from rich.text import Text

from ringcheck.model.bench.benchmarks import Benchmark, Choice
from ringcheck.model.bench.collectives import NO_OP
from ringcheck.model.bench.series import Series, split_series
from ringcheck.model.explain.debug_log import Communicator, DebugLog
from ringcheck.model.explain.explained import ExplainedFile
from ringcheck.model.run.verdict import tally
from ringcheck.model.units import counted, format_busbw, format_size
from ringcheck.report.explain_topology import describe_search, graph_lines, topology_tree
from ringcheck.report.figures import describe_setup, number
from ringcheck.report.plain import plain
from ringcheck.report.tables import SeriesTable

MAX_SHOWN = 12  # of any list, unless verbose


def file_lines(file: ExplainedFile, *, alone: bool, verbose: bool) -> Iterator[RenderableType]:
    """What the file shows. One that is explained `alone` also gets its table, if it has one."""
    kind = file.kind if file.is_recognised else "not recognised"
    yield Text.assemble((plain(file.path), "bold"), ("  " + kind, "dim"))
    limit = None if verbose else MAX_SHOWN
    if lines := [*_fact_lines(file, limit)]:
        yield Text("\n".join(f"  {plain(line)}" for line in lines))
    if file.topology:
        yield topology_tree(file.topology)
    if verbose or (alone and len(file.benchmarks) == 1):
        all_series = split_series(file.benchmarks)
        for series in all_series if verbose or len(all_series) == 1 else ():
            yield ""
            yield SeriesTable(series)


def _fact_lines(file: ExplainedFile, limit: int | None) -> Iterator[str]:
    for benchmark in file.benchmarks[:limit]:
        yield _describe_benchmark(benchmark)
        all_series = split_series([benchmark])
        yield from (f"  {_describe_series(series)}" for series in all_series[:limit])
        yield from _more(all_series, limit, "  ", "series", "series")
    yield from _more(file.benchmarks, limit, "", "benchmark")
    if file.debug_log:
        yield from _debug_lines(file.debug_log, limit)
    for communicator in file.communicators[:limit]:
        yield from _communicator_lines(communicator, limit and 4)
    yield from _more(file.communicators, limit, "", "communicator")
    for report in file.ras[:limit]:
        size = f" of up to {counted(report.ranks, 'rank')}" if report.ranks else ""
        state = counted(len(report.problems), "problem")
        yield f"status of {counted(report.communicators, 'communicator')}{size}: {state}"
    yield from graph_lines(file.graphs)
    if file.cases:
        yield tally(file.cases)


def _more(
    items: Sequence[object], limit: int | None, indent: str, noun: str, plural: str | None = None
) -> Iterator[str]:
    if limit and len(items) > limit:
        rest = counted(len(items) - limit, f"more {noun}", plural and f"more {plural}")
        yield f"{indent}and {rest}; see --verbose"


def _describe_benchmark(benchmark: Benchmark) -> str:
    version = f", library {benchmark.library_version}" if benchmark.library_version else ""
    state = benchmark.verdict + (f" ({benchmark.reason})" if benchmark.reason else "")
    name = benchmark.collective or "an unnamed collective"
    return f"{name}, {describe_setup(benchmark)}{version}: {state}"


def _describe_series(series: Series) -> str:
    parts = [counted(len(series.rows), "row")]
    peak, at = series.peak
    if peak:
        parts.append(f"peak {format_busbw(peak)} GB/s at {format_size(at)}")
    smallest = min(series.rows, key=lambda row: row.bytes or float("inf"))
    if time := next((cell.time_us for cell in smallest.measurements()), None):
        parts.append(f"{number(time)} us at {format_size(smallest.bytes)}")
    parts.append({None: "values not checked", 0: "values right"}.get(series.wrong, "wrong values"))
    name = " ".join(part for part in (series.dtype, series.op) if part and part != NO_OP)
    return (f"{name}: " if name else "") + ", ".join(parts)


def _debug_lines(log: DebugLog, limit: int | None) -> Iterator[str]:
    library = f"{(log.library or '').upper()} {log.version}" if log.version else "debug lines"
    hosts = ", ".join(log.hosts[:limit]) + (", ..." if limit and log.hosts[limit:] else "")
    yield library + (f" on {counted(len(log.hosts), 'host')}: {hosts}" if log.hosts else "")
    direct = {True: " with GPUDirect", False: " without GPUDirect", None: ""}
    if transports := [each.name + direct[each.gpu_direct] for each in log.transports[:limit]]:
        yield f"transports: {', '.join(transports)}"
    elif log.network:
        yield f"network: {log.network}"
    if log.variables:
        yield "variables: " + " ".join(f"{name}={value}" for name, value in log.variables.items())
    bands = list(_bands(log.choices))
    yield from bands[:limit]
    yield from _more(bands, limit, "", "choice")


def _bands(choices: Sequence[Choice]) -> Iterator[str]:
    """A line for each run of sizes with the same algorithm and protocol."""
    ordered = sorted(choices, key=lambda choice: (choice.collective or "", choice.bytes))
    for (collective, *how), group in groupby(
        ordered, key=lambda choice: (choice.collective, choice.algorithm, choice.protocol)
    ):
        band = list(group)
        sizes = " to ".join(dict.fromkeys(format_size(band[at].bytes) for at in (0, -1)))
        widest = max(choice.channels or 0 for choice in band)
        channels = f", up to {counted(widest, 'channel')}" if widest else ""
        yield f"{collective or 'calls'} of {sizes}: {' '.join(filter(None, how))}{channels}"


def _communicator_lines(each: Communicator, limit: int | None) -> Iterator[str]:
    size = f" of {counted(each.ranks, 'rank')}" if each.ranks else ""
    hosts = f" on {counted(each.host_count, 'host')}" if each.host_count else ""
    counts = {
        "collective": each.coll_channels,
        "p2p": each.p2p_channels,
        "NVLS": each.nvls_channels,
    }
    final = ", ".join(f"{count} {kind}" for kind, count in counts.items() if count)
    yield f"communicator{size}{hosts}" + (f"; final channels: {final}" if final else "")
    for name, search in ("ring", each.ring_search), ("tree", each.tree_search):
        if search:
            yield f"  {name} search: {describe_search(search)}"
    orders = list(Counter(each.rings).items())
    for order, count in orders[:limit]:
        ranks = " ".join(map(str, order)) + (" ..." if each.rings_cut else "")
        yield f"  ring {ranks}  ({counted(count, 'channel')})"
    yield from _more(orders, limit, "  ", "order")
