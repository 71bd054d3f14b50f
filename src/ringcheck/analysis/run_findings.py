"""What a benchmark's output shows, beyond its figures."""

from collections.abc import Iterator
from statistics import median

from ringcheck.model.bench.benchmarks import Benchmark, series_id
from ringcheck.model.explain.invocations import Invocation
from ringcheck.model.explain.lines import Line
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import format_size

_DIP = 0.75  # of the best bandwidth at a smaller size

# Advice that holds only for the programs which print such tables.
_ADVICE = {
    "separate_jobs": "build the tests with MPI=1, and start them with the launcher of that "
    "MPI; with srun, check --mpi",
    "wrong_values": "narrow it down with NCCL_PROTO, NCCL_ALGO, NCCL_P2P_DISABLE=1 and other "
    "hosts; until then, do not use this build or host",
    "program_failed": "run again with NCCL_DEBUG=WARN: the first warning gives the cause",
    "truncated": "check that the file is whole; if so, the program hung or was killed here",
    "single_rank": "use -g for the GPUs of one host, or the launcher of the MPI that the tests "
    "were built with; another MPI's launcher starts separate jobs of one rank",
}
_ADVICE_WITHOUT_NCCL = {
    "separate_jobs": "start it with the launcher of the MPI that it was built with; with srun, "
    "check --mpi",
    "single_rank": "start it with the launcher of the MPI that it was built with; another one "
    "starts separate jobs of one rank",
    "wrong_values": "try other hosts and transports; until then, do not use this build or host",
    "program_failed": "read the first error above this line",
    "bandwidth_dip": "if it repeats, see which protocol or algorithm the library changes to at "
    "this size",
}
_HOW_TO_CHECK = {
    "osu": "turn the check on with -c",
    "imb": "build IMB with -DCHECK",
    "nvshmem": "perftest only measures; run NVSHMEM's tests for the values",
    "rocshmem": "it checks them unless told not to, but its output does not show whether it did",
}

# These come before any message in the log, which can only follow from them.
FIRST_CODES = ("separate_jobs", "usage_text", "wrong_values")
_VERDICT_CODES = {"wrong": "wrong_values", "failed": "program_failed", "truncated": "truncated"}


def run_findings(invocation: Invocation, path: str) -> list[Finding]:
    how = _HOW_TO_CHECK.get(invocation.benchmark.engine or "")
    advice = _ADVICE | _ADVICE_WITHOUT_NCCL | {"not_checked": how} if how else _ADVICE
    findings = [
        Finding.of(code, message, advice=advice.get(code), evidence=line.evidence(path))
        for code, message, line in (*_failures(invocation), *_doubts(invocation))
    ]
    name = invocation.benchmark.collective
    return [finding.about(name) for finding in findings] if name else findings


def _failures(run: Invocation) -> Iterator[tuple[str, str, Line]]:
    benchmark = run.benchmark
    if run.separate_job:
        yield (
            "separate_jobs",
            "it ran as several separate jobs, so nothing between them was measured",
            run.start,
        )
    if benchmark.verdict != "ok":
        code = "usage_text" if run.printed_usage else _VERDICT_CODES[benchmark.verdict]
        yield code, benchmark.reason or benchmark.verdict, run.shown_by
    for line in run.unread:
        if line != run.shown_by:
            yield "unreadable_row", "a row cannot be read", line


def _doubts(run: Invocation) -> Iterator[tuple[str, str, Line]]:
    benchmark = run.benchmark
    if not benchmark.rows:
        return
    if benchmark.ranks == 1:
        yield "single_rank", "one rank ran, so no link was measured", run.start
    if not benchmark.checked:
        unchecked = next(at for at, row in enumerate(benchmark.rows) if row.wrong is None)
        yield "not_checked", "the values were not checked", _row_line(run, unchecked)
    for message, index in _find_dips(benchmark):
        yield "bandwidth_dip", message, _row_line(run, index)
    if benchmark.shared_gpu:
        yield "shared_gpu", "ranks share a GPU, so the times say nothing of bandwidth", run.start
    if benchmark.timing.cpu_time:
        yield "cpu_time", "times are those of enqueueing a call, not of the collective", run.start
    if run.reduced_max_bytes is not None:
        limit = format_size(run.reduced_max_bytes)
        yield "sizes_reduced", f"GPU memory allowed no size above {limit}", run.start


def _row_line(run: Invocation, index: int) -> Line:
    return Line(run.row_lines[index] if run.row_lines else None)


def _find_dips(benchmark: Benchmark) -> Iterator[tuple[str, int]]:
    """Describes the deepest dip of each series, with the index of its row.

    A dip must show in both placements and in most cycles.
    """
    if benchmark.shared_gpu or benchmark.ranks == 1 or benchmark.timing.cpu_time:
        return
    series: dict[str, dict[int, list[tuple[float, int]]]] = {}
    for index, row in enumerate(benchmark.rows):
        # From the time where there is one, since small bandwidths are printed as 0.00.
        rates = [
            row.bytes / cell.time_us / 1e3 if cell.time_us else cell.algbw or 0
            for cell in row.measurements()
        ]
        if rate := max(rates, default=0):
            sizes = series.setdefault(series_id("", row.dtype, row.op), {})
            sizes.setdefault(row.bytes, []).append((rate, index))
    for name, sizes in series.items():
        dips, best, best_bytes = [], 0.0, 0
        for size, cycles in sorted(sizes.items()):
            rate = median(rate for rate, _ in cycles)
            if rate > best:
                best, best_bytes = rate, size
            elif rate < _DIP * best:
                dips.append((rate / best, size, best_bytes))
        if dips:
            share, size, best_bytes = min(dips)
            what = f"{name} bandwidth" if len(series) > 1 else "bandwidth"
            drop = f"{1 - share:.0%} below that at {format_size(best_bytes)}"
            yield f"the {what} at {format_size(size)} is {drop}", sizes[size][0][1]
