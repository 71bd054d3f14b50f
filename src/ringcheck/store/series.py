"""Keys each series of a run by the hardware and settings that it ran with."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePosixPath
from statistics import median

from msgspec.structs import replace

from ringcheck.model.bench.benchmarks import Benchmark, Measurement, Row, series_id
from ringcheck.model.bench.series import Series, split_series
from ringcheck.model.run.events import RunInfo
from ringcheck.model.store.history import MAX_BYTES, SeriesKey

_STEERS_SPEED = re.compile(r"(NCCL|RCCL|HSA|UCX|UCC|FI|OMPI_MCA|MPIR_CVAR|MPICH)_\w+")
# Says which build, which job or what to log, and so differs between runs that do compare.
_INCIDENTAL = re.compile(
    r"_(DEBUG|LOG|DUMP|RAS|VERSION|HOME|ROOT|PATH|DIR|LIBRARY|HOSTID|COMM_ID|JOBID|TMPDIR|SESSION"
    r"|IFNAME|IF_INCLUDE|IF_EXCLUDE)(_|$)",
    re.I,
)


def keyed_series(
    run: RunInfo, benchmarks: Iterable[Benchmark]
) -> Iterator[tuple[SeriesKey, Series]]:
    """Variants, whose settings differ, are left out."""
    for series in split_series(each for each in benchmarks if each.variant is None):
        yield _key(run, series), series


def measured_series(
    run: RunInfo, benchmarks: Iterable[Benchmark]
) -> Iterator[tuple[SeriesKey, Series]]:
    return keyed_series(run, filter(is_a_measure, benchmarks))


def joined_series(run: RunInfo, benchmarks: Iterable[Benchmark]) -> list[tuple[SeriesKey, Series]]:
    """Each key once, with the rows of all its launches: a log may hold several."""
    found: dict[str, tuple[SeriesKey, Series, list[Row]]] = {}
    for key, series in measured_series(run, benchmarks):
        found.setdefault(key.id, (key, series, []))[2].extend(series.rows)
    return [
        (key, Series(replace(first.benchmark, rows=tuple(rows)), first.dtype, first.op))
        for key, first, rows in found.values()
    ]


def is_a_measure(benchmark: Benchmark) -> bool:
    """Whether its times say how fast the hardware and the library are."""
    return benchmark.verdict == "ok" and not benchmark.shared_gpu


def figures_by_size(series: Series) -> dict[int, tuple[float, float | None]]:
    """The time and the bandwidth of each size: medians over cycles, out of place if measured."""
    cells: dict[int, list[Measurement]] = {}
    for row in series.rows:
        cell = next(row.measurements(), None)
        if cell and cell.time_us is None and cell.algbw:  # OSU's bandwidth tables
            cell = replace(cell, time_us=row.bytes / cell.algbw / 1e3)
        if 0 < row.bytes <= MAX_BYTES and cell and 1e-6 < (cell.time_us or 0) < 1e15:
            cells.setdefault(row.bytes, []).append(cell)
    figures = {}
    for size, same in cells.items():
        known = [rate for rate in map(series.bandwidth_of, same) if rate is not None]
        time_us = median(cell.time_us or 0 for cell in same)
        figures[size] = time_us, median(known) if known else None
    return figures


def _key(run: RunInfo, series: Series) -> SeriesKey:
    benchmark, timing = series.benchmark, series.benchmark.timing
    per_process = run.settings.get("ranks_per_process")
    return SeriesKey(
        name=series_id(benchmark.collective or "unknown", series.dtype, series.op),
        engine=benchmark.engine,
        hardware=tuple(sorted(benchmark.devices)) or (run.machine.cpu_model or "unknown hardware",),
        ranks=benchmark.ranks,
        hosts=len(benchmark.hosts) or 1,
        ranks_per_process=per_process if isinstance(per_process, int) else 1,
        # A log does not say whose time it shows, and the average is every tool's default.
        timing=replace(timing, rank_time=timing.rank_time or "average"),
        environment=steering_variables(run.environment),
        arguments=str(run.settings.get("arguments", "")),
    )


def steering_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Of a file only the name counts, since every CI job has a folder of its own."""
    return {
        name: PurePosixPath(value).name if "/" in value else value
        for name, value in sorted(environment.items())
        if _STEERS_SPEED.fullmatch(name) and not _INCIDENTAL.search(name)
    }
