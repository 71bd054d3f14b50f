"""When a run has passed, and the exit status that says so."""

from collections import Counter
from collections.abc import Sequence

from ringcheck.model.bench.benchmarks import Benchmark, were_checked
from ringcheck.model.bench.comparison import Comparison
from ringcheck.model.run.cases import FAILING_THE_RUN, PASSING, Case
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.findings import Finding
from ringcheck.model.run.result import Verdict
from ringcheck.model.units import counted, format_busbw

EXIT_USAGE = 2
_EXIT_STATUS: dict[Verdict, int] = {"passed": 0, "failed": 1, "no_verdict": 3, "interrupted": 1}


def judge(
    cases: Sequence[Case],
    benchmarks: Sequence[Benchmark],
    findings: Sequence[Finding],
    comparisons: Sequence[Comparison] = (),
) -> tuple[Verdict, str]:
    """The verdict of a run that reached its end, and the reason in one line."""
    verdict, reason = _judge_work(cases, benchmarks, findings)
    gates = [comparison for comparison in comparisons if not comparison.advisory]
    if not gates or any(finding.severity == "error" for finding in findings):
        return verdict, reason
    gate = min(gates, key=lambda gate: ("failed", "no_verdict", "passed").index(gate.verdict))
    if gate.verdict == "failed" or verdict == "passed":
        return gate.verdict, gate.reason
    return verdict, gate.reason if verdict == gate.verdict else reason


def _judge_work(
    cases: Sequence[Case], benchmarks: Sequence[Benchmark], findings: Sequence[Finding]
) -> tuple[Verdict, str]:
    for finding in findings:
        if finding.severity == "error":
            return "failed", finding.message
    if any(case.status in FAILING_THE_RUN for case in cases):
        return "failed", tally(cases)
    benchmarks = [benchmark for benchmark in benchmarks if benchmark.variant is None]
    for benchmark in benchmarks:
        if benchmark.verdict != "ok":
            return "failed", f"{benchmark.collective}: {benchmark.reason or benchmark.verdict}"
    for finding in findings:
        if finding.code == NOTHING_TESTED:
            return "no_verdict", f"{finding.message}; {tally(cases)}"
    if any(case.status in PASSING for case in cases):
        return "passed", _what_was_measured(cases, benchmarks) if benchmarks else tally(cases)
    return "no_verdict", f"nothing was tested: {tally(cases)}" if cases else "nothing ran"


def _what_was_measured(cases: Sequence[Case], benchmarks: Sequence[Benchmark]) -> str:
    rows = [row for benchmark in benchmarks for row in benchmark.rows]
    ranks = {benchmark.ranks for benchmark in benchmarks}
    where = f" on {counted(count, 'rank')}" if len(ranks) == 1 and (count := ranks.pop()) else ""
    values = "all values right" if were_checked(rows) else "values not checked"
    parts = [f"{counted(len(rows), 'row')}{where}", values]
    if any(benchmark.shared_gpu for benchmark in benchmarks):
        parts.append("a functional check on one shared GPU")
    elif peak := max((cell.busbw or 0 for row in rows for cell in row.measurements()), default=0):
        parts.append(f"peak bus bandwidth {format_busbw(peak)} GB/s")
    return ", ".join(parts) + (f"; {tally(cases)}" if len(cases) > 1 else "")


def tally(cases: Sequence[Case]) -> str:
    """`12 cases: 10 passed, 2 timed out`."""
    counts = Counter(case.status for case in cases)
    parts = [f"{count:,} {status.replace('_', ' ')}" for status, count in counts.most_common()]
    return counted(len(cases), "case") + (f": {', '.join(parts)}" if parts else "")


def exit_status(verdict: Verdict, *, signal: int | None = None, allow_empty: bool = False) -> int:
    if signal is not None:
        return 128 + signal
    return 0 if allow_empty and verdict == "no_verdict" else _EXIT_STATUS[verdict]
