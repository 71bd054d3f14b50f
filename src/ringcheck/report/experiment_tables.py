"""The CSV files of an experiment."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ringcheck.analysis.spread import spreads
from ringcheck.model.bench.benchmarks import Benchmark, Measurement, series_id
from ringcheck.model.bench.comparison import Comparison
from ringcheck.model.experiments.orders import format_order
from ringcheck.model.explain.debug_log import Communicator
from ringcheck.model.explain.topology import RING_ID, Graph, Search
from ringcheck.report.csv import csv_bytes


@dataclass(frozen=True, kw_only=True)
class VariantResult:
    name: str
    communicator: Communicator | None = None
    graphs: tuple[Graph, ...] = ()  # as the library dumped them
    tree_given: bool = False  # in the graph file that it read
    launches: tuple[Benchmark, ...] = ()
    comparison: Comparison | None = None
    signature: str | None = None  # what it had to fail with
    signature_seen: bool = False
    exit_status: int | None = None


_Results = Sequence[VariantResult]  # the baseline first
_Lines = Iterator[Sequence[object]]

_NOT_MEASURED = Measurement(None, None, None, None)


def render_tables(results: _Results) -> dict[str, bytes]:
    return {name: csv_bytes(table(results)) for name, table in _TABLES.items()}


def _search_summary(results: _Results) -> _Lines:
    yield (
        *("config", "ring_pattern", "ring_base_channels", "ring_bw_intra_GBs", "ring_bw_inter_GBs"),
        *("ring_type_intra", "ring_same_channels", "tree_pattern", "tree_base_channels"),
        *("tree_bw_intra_GBs", "tree_type_intra", "tree_same_channels", "final_coll_channels"),
        *("final_p2p_channels", "fallback_warning", "ring_xml_load_line", "tree_xml_id_present"),
        "first_final_ring_order",
    )
    for result in results:
        found = result.communicator
        if found and found.ring_search:
            yield (
                result.name,
                *_search_cells(found.ring_search, between_hosts=True),
                *_search_cells(found.tree_search, between_hosts=False),
                found.coll_channels,
                found.p2p_channels,
                int(found.fallback),
                int(RING_ID in found.graphs_loaded),
                int(result.tree_given),
                format_order(found.first_ring or ()),
            )


def _search_cells(search: Search | None, *, between_hosts: bool) -> Sequence[object]:
    if search is None:
        return (None,) * (5 + between_hosts)
    inter = [search.bandwidth_inter] if between_hosts else []
    start = search.pattern, search.channels, search.bandwidth_intra
    return (*start, *inter, search.path_intra, _flag(search.same_channels))


def _final_ring_orders(results: _Results) -> _Lines:
    yield "config", "channel", "printed_total_channels", "rank_order"
    for result in results:
        if found := result.communicator:
            for channel, order in enumerate(found.rings):
                yield result.name, channel, found.coll_channels, format_order(order)


def _resolved_graphs(results: _Results) -> _Lines:
    yield (
        *("config", "xml_index", "graph_id", "pattern", "channels", "speed_intra_GBs"),
        *("type_intra", "same_channels", "orders"),
    )
    for result in results:
        for index, graph in enumerate(result.graphs):
            orders = (
                format_order(
                    s.index if s.rank is None else s.rank for s in stops if s.kind == "gpu"
                )
                for stops in graph.channels
            )
            cells = _search_cells(graph.search, between_hosts=False)
            yield result.name, index, graph.id, *cells, "|".join(orders)


def _failure_matrix(results: _Results) -> _Lines:
    yield "case", "exit_status", "signature", "observed"
    for result in results:
        if result.signature is not None:
            yield result.name, result.exit_status, result.signature, int(result.signature_seen)


def _raw_measurements(results: _Results) -> _Lines:
    several = _has_several_series(results)
    yield (
        *("config", "replicate", "cycle", "size_bytes", "time_us", "algbw_GBs", "busbw_GBs"),
        *("wrong", "in_place_time_us", "in_place_busbw_GBs", "in_place_wrong"),
        *(["benchmark"] if several else []),
    )
    for result in results:
        replicates: Counter[tuple[str | None, str | None]] = Counter()
        for launch in result.launches:
            replicates[launch.collective, launch.case] += 1
            for row in launch.rows:
                apart, in_place = row.out_of_place or _NOT_MEASURED, row.in_place or _NOT_MEASURED
                series = series_id(launch.collective or "unknown", row.dtype, row.op)
                yield (
                    *(result.name, replicates[launch.collective, launch.case], row.cycle),
                    *(row.bytes, apart.time_us, apart.algbw, apart.busbw, apart.wrong),
                    *(in_place.time_us, in_place.busbw, in_place.wrong),
                    *([series] if several else []),
                )


def _performance_summary(results: _Results) -> _Lines:
    several = _has_several_series(results)
    yield (
        *("config", "size_bytes", "samples", "median_time_us", "p95_time_us", "cycle_cv_percent"),
        *("median_busbw_GBs", f"time_vs_{results[0].name}_percent"),
        *("launch_change_percent", "interval_low_percent", "interval_high_percent"),
        *(["benchmark"] if several else []),
    )
    baseline = spreads(results[0].launches)
    for result in results:
        curves = result.comparison.curves if result.comparison else ()
        intervals = {
            (curve.series, size.bytes): (size.ratio, size.low, size.high)
            for curve in curves
            if curve.placement == "out_of_place"
            for size in curve.sizes
        }
        for key, spread in spreads(result.launches).items():
            ratio = spread.median_us / baseline[key].median_us if key in baseline else None
            ratios = ratio, *intervals.get(key, (None, None, None))
            yield (
                *(result.name, key[1], spread.samples, spread.median_us, spread.p95_us),
                None if spread.variation is None else spread.variation * 100,
                spread.median_busbw,
                *(None if each is None else (each - 1) * 100 for each in ratios),
                *([key[0]] if several else []),
            )


def _has_several_series(results: _Results) -> bool:
    launches = (launch for result in results for launch in result.launches)
    return len({(b.collective, row.dtype, row.op) for b in launches for row in b.rows}) > 1


def _flag(value: bool | None) -> int | None:
    return None if value is None else int(value)


_TABLES: dict[str, Callable[[_Results], _Lines]] = {
    "search_summary.csv": _search_summary,
    "performance_summary.csv": _performance_summary,
    "final_ring_orders.csv": _final_ring_orders,
    "resolved_graphs.csv": _resolved_graphs,
    "failure_matrix.csv": _failure_matrix,
    "raw_measurements.csv": _raw_measurements,
}
TABLE_FILES = tuple(_TABLES)
