"""A benchmark's rows by data type and operation, as reports draw and the history keeps them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from msgspec.structs import replace

from ringcheck.model.bench.benchmarks import Benchmark, Measurement, Row, series_id


@dataclass(frozen=True)
class Series:
    benchmark: Benchmark  # with only the rows of this data type and operation
    dtype: str | None
    op: str | None

    @property
    def rows(self) -> tuple[Row, ...]:
        return self.benchmark.rows

    @property
    def id(self) -> str:
        return self.id_with(self.op)

    def id_with(self, op: str | None) -> str:
        """The id of its case. That of a `*_perf` binary begins with the binary's name."""
        name = self.benchmark.collective or "unknown"
        from_binary = self.benchmark.engine in ("nccl-tests", "rccl-tests")
        return self.benchmark.case or series_id(name + "_perf" * from_binary, self.dtype, op)

    @property
    def wrong(self) -> int | None:
        counts = [row.wrong for row in self.rows if row.wrong is not None]
        return sum(counts) if counts else None

    @cached_property
    def has_busbw(self) -> bool:
        """With one rank it is 0, and with an unknown number it may be unknown."""
        cells = (cell for row in self.rows for cell in row.measurements())
        return self.benchmark.ranks != 1 and any(cell.busbw is not None for cell in cells)

    def bandwidth_of(self, cell: Measurement) -> float | None:
        """Bus bandwidth where the series has one, else the algorithm's."""
        return cell.busbw if self.has_busbw else cell.algbw

    def bandwidth(self, row: Row) -> float | None:
        """Out of place, if that was measured."""
        return next(map(self.bandwidth_of, row.measurements()), None)

    @property
    def peak(self) -> tuple[float | None, int]:
        """The highest bandwidth of either placement, as in the verdict's line, and its size."""
        placements = 1 if self.benchmark.ranks == 1 else 2  # alone and in place, nothing moves
        figures = (
            (self.bandwidth_of(cell), row.bytes)
            for row in self.rows
            for cell in islice(row.measurements(), placements)
        )
        return max(figures, key=lambda figure: figure[0] or 0, default=(None, self.rows[0].bytes))


def split_series(benchmarks: Iterable[Benchmark]) -> list[Series]:
    series = []
    for benchmark in benchmarks:
        groups: dict[tuple[str | None, str | None], list[Row]] = {}
        for row in benchmark.rows:
            groups.setdefault((row.dtype, row.op), []).append(row)
        series += [
            Series(replace(benchmark, rows=tuple(rows)), *key) for key, rows in groups.items()
        ]
    return series
