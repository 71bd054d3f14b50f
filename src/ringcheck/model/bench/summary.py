"""What benchmarks that passed have shown, in one line."""

from collections.abc import Sequence

from ringcheck.model.bench.benchmarks import Benchmark, were_checked
from ringcheck.model.units import counted, format_busbw


def what_was_measured(benchmarks: Sequence[Benchmark]) -> str:
    rows = [row for benchmark in benchmarks for row in benchmark.rows]
    ranks = {benchmark.ranks for benchmark in benchmarks}
    where = f" on {counted(count, 'rank')}" if len(ranks) == 1 and (count := ranks.pop()) else ""
    parts = [f"{counted(len(rows), 'row')}{where}", _what_was_checked(benchmarks)]
    linked = [row for benchmark in benchmarks if benchmark.ranks != 1 for row in benchmark.rows]
    if any(benchmark.shared_gpu for benchmark in benchmarks):
        parts.append("a functional check on one shared GPU")
    elif peak := max((cell.busbw or 0 for row in linked for cell in row.measurements()), default=0):
        parts.append(f"peak bus bandwidth {format_busbw(peak)} GB/s")
    elif rows and not linked:
        # In place, a rank that is alone has nothing to do.
        peak = max((row.out_of_place.algbw or 0 for row in rows if row.out_of_place), default=0)
        copies = f", only copies within one memory at up to {format_busbw(peak)} GB/s"
        parts.append("no link measured" + (copies if peak else ""))
    return ", ".join(parts)


def _what_was_checked(benchmarks: Sequence[Benchmark]) -> str:
    if not were_checked(row for benchmark in benchmarks for row in benchmark.rows):
        return "values not checked"
    if all(benchmark.checked_closely for benchmark in benchmarks):
        return "all values right in first and timed calls, inputs and guards intact"
    return "all values right"
