"""The CSV files of an experiment."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean, median, pstdev, quantiles

from ringcheck.model.bench.benchmarks import NOT_MEASURED, Benchmark, Measurement, series_id
from ringcheck.model.run.result import RunResult
from ringcheck.model.run.variants import GraphSummary
from ringcheck.report.csv import csv_bytes

_Lines = Iterator[Sequence[object]]


def render_tables(result: RunResult) -> dict[str, bytes]:
    """Returns the files by name, or none for a result without variants.

    Experiments of release 0.1.0 recorded no variants, so a rebuild leaves their files alone.
    """
    if not result.variants:
        return {}
    return {name: csv_bytes(table(result)) for name, table in _TABLES.items()}


def _search_summary(result: RunResult) -> _Lines:
    yield (
        *("config", "ring_pattern", "ring_base_channels", "ring_bw_intra_GBs", "ring_bw_inter_GBs"),
        *("ring_type_intra", "ring_same_channels", "tree_pattern", "tree_base_channels"),
        *("tree_bw_intra_GBs", "tree_type_intra", "tree_same_channels", "final_coll_channels"),
        *("final_p2p_channels", "fallback_warning", "ring_xml_load_line", "tree_xml_id_present"),
        "first_final_ring_order",
    )
    for variant in result.variants:
        if variant.ring:
            yield (
                variant.name,
                *_search_cells(variant.ring, between_hosts=True),
                *_search_cells(variant.tree or GraphSummary()),
                variant.coll_channels,
                variant.p2p_channels,
                *map(int, (variant.fallback, variant.ring_loaded, variant.tree_given)),
                variant.final_rings[0] if variant.final_rings else "",
            )


def _search_cells(graph: GraphSummary, *, between_hosts: bool = False) -> Sequence[object]:
    inter = [graph.bandwidth_inter] if between_hosts else []
    same = None if graph.same_channels is None else int(graph.same_channels)
    return graph.pattern, graph.channels, graph.bandwidth_intra, *inter, graph.path_intra, same


def _final_ring_orders(result: RunResult) -> _Lines:
    yield "config", "channel", "printed_total_channels", "rank_order"
    for variant in result.variants:
        for channel, order in enumerate(variant.final_rings):
            yield variant.name, channel, variant.coll_channels, order


def _resolved_graphs(result: RunResult) -> _Lines:
    yield (
        *("config", "xml_index", "graph_id", "pattern", "channels", "speed_intra_GBs"),
        *("type_intra", "same_channels", "orders"),
    )
    for variant in result.variants:
        for index, graph in enumerate(variant.dumped):
            yield variant.name, index, graph.id, *_search_cells(graph), "|".join(graph.orders)


def _failure_matrix(result: RunResult) -> _Lines:
    yield "case", "exit_status", "signature", "observed"
    for variant in result.variants:
        if variant.signature is not None:
            yield variant.name, variant.exit_status, variant.signature, int(variant.signature_seen)


def _raw_measurements(result: RunResult) -> _Lines:
    several = _has_several_series(result)
    yield (
        *("config", "replicate", "cycle", "size_bytes", "time_us", "algbw_GBs", "busbw_GBs"),
        *("wrong", "in_place_time_us", "in_place_busbw_GBs", "in_place_wrong"),
        *(["benchmark"] if several else []),
    )
    for variant in result.variants:
        replicates: Counter[tuple[str | None, str | None]] = Counter()
        for launch in _launches(result, variant.name):
            replicates[launch.collective, launch.case] += 1
            for row in launch.rows:
                apart, in_place = row.out_of_place or NOT_MEASURED, row.in_place or NOT_MEASURED
                series = series_id(launch.collective or "unknown", row.dtype, row.op)
                yield (
                    *(variant.name, replicates[launch.collective, launch.case], row.cycle),
                    *(row.bytes, apart.time_us, apart.algbw, apart.busbw, apart.wrong),
                    *(in_place.time_us, in_place.busbw, in_place.wrong),
                    *([series] if several else []),
                )


def _performance_summary(result: RunResult) -> _Lines:
    """Describes all cycles of all launches. They are correlated, so only the interval tests."""
    several = _has_several_series(result)
    yield (
        *("config", "size_bytes", "samples", "median_time_us", "p95_time_us", "cycle_cv_percent"),
        *("median_busbw_GBs", f"time_vs_{result.variants[0].name}_percent"),
        *("launch_change_percent", "interval_low_percent", "interval_high_percent"),
        *(["benchmark"] if several else []),
    )
    baseline = _cycles(result, result.variants[0].name)
    for variant in result.variants:
        intervals = {
            (curve.series, size.bytes): (size.ratio, size.low, size.high)
            for comparison in result.comparisons
            if comparison.candidate == variant.name
            for curve in comparison.curves
            if curve.placement == "out_of_place"
            for size in curve.sizes
        }
        for key, cells in _cycles(result, variant.name).items():
            times = _times(cells)
            p95 = quantiles(times, n=20, method="inclusive")[-1] if times[1:] else times[0]
            bandwidths = [cell.busbw for cell in cells if cell.busbw is not None]
            ratio = median(times) / median(_times(baseline[key])) if key in baseline else None
            ratios = ratio, *intervals.get(key, (None, None, None))
            yield (
                *(variant.name, key[1], len(times), median(times), p95),
                pstdev(times) / fmean(times) * 100 if times[1:] else None,
                median(bandwidths) if bandwidths else None,
                *(None if each is None else (each - 1) * 100 for each in ratios),
                *([key[0]] if several else []),
            )


def _cycles(result: RunResult, variant: str) -> dict[tuple[str, int], list[Measurement]]:
    """Returns the variant's out-of-place measurements that have a time, by series and size."""
    cells = defaultdict(list)
    for launch in _launches(result, variant):
        for row in launch.rows:
            if row.out_of_place and row.out_of_place.time_us:
                series = series_id(launch.collective or "unknown", row.dtype, row.op)
                cells[series, row.bytes].append(row.out_of_place)
    return cells


def _times(cells: list[Measurement]) -> list[float]:
    return [cell.time_us for cell in cells if cell.time_us]


def _launches(result: RunResult, variant: str) -> list[Benchmark]:
    """Returns the variant's timed launches. Its probe is on record under another name."""
    return [benchmark for benchmark in result.benchmarks if benchmark.variant == variant]


def _has_several_series(result: RunResult) -> bool:
    launches = (launch for each in result.variants for launch in _launches(result, each.name))
    return len({(b.collective, row.dtype, row.op) for b in launches for row in b.rows}) > 1


_TABLES: dict[str, Callable[[RunResult], _Lines]] = {
    "search_summary.csv": _search_summary,
    "performance_summary.csv": _performance_summary,
    "final_ring_orders.csv": _final_ring_orders,
    "resolved_graphs.csv": _resolved_graphs,
    "failure_matrix.csv": _failure_matrix,
    "raw_measurements.csv": _raw_measurements,
}
TABLE_FILES = tuple(_TABLES)
