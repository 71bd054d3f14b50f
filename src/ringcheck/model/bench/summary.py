"""What benchmarks that passed have shown, in one line."""

from collections.abc import Sequence

from ringcheck.model.bench.benchmarks import Benchmark, were_checked
from ringcheck.model.units import counted, format_busbw


def what_was_measured(benchmarks: Sequence[Benchmark]) -> str:
    rows = [row for benchmark in benchmarks for row in benchmark.rows]
    ranks = {benchmark.ranks for benchmark in benchmarks}
    where = f" on {counted(count, 'rank')}" if len(ranks) == 1 and (count := ranks.pop()) else ""
    values = "all values right" if were_checked(rows) else "values not checked"
    parts = [f"{counted(len(rows), 'row')}{where}", values]
    if any(benchmark.shared_gpu for benchmark in benchmarks):
        parts.append("a functional check on one shared GPU")
    elif peak := max((cell.busbw or 0 for row in rows for cell in row.measurements()), default=0):
        parts.append(f"peak bus bandwidth {format_busbw(peak)} GB/s")
    return ", ".join(parts)
