"""What a failed run says just above its verdict, where it stays on the screen."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.text import Text

from ringcheck.model.run.cases import Case
from ringcheck.model.run.result import RunResult
from ringcheck.model.units import counted
from ringcheck.report.changes import failure_age_lines, short_name
from ringcheck.report.figures import failures
from ringcheck.report.plain import one_line, plain

_MAX_RECALLED = 3
_MAX_LENGTH = 150  # with its label, two rows of a terminal


def next_steps(result: RunResult, directory: Path | None) -> Iterator[Text]:
    """The first failures and what to do next. A run without a `directory` cannot be repeated."""
    if result.verdict != "failed" or result.check:  # whose findings say what to do
        return
    # Only tests have a command of their own. The verdict's reason tells of other cases.
    tests = [case for case in failures(result) if case.rerun]
    yield from map(_recall, tests[:_MAX_RECALLED])
    if more := len(tests[_MAX_RECALLED:]):
        yield Text(f"and {counted(more, 'more test')}", style="dim")
    yield from failure_age_lines(result)
    if directory is not None and (advice := _advice(result, directory, tests)):
        yield Text.assemble(("next", "bold"), f" {plain(advice)}")


def _recall(case: Case) -> Text:
    reason = (case.reason or "").partition("\n")[0]
    text = one_line(f"{short_name(case.id)}: {reason}" if reason else case.id, _MAX_LENGTH)
    return Text.assemble((case.status.replace("_", " "), "red"), f" {text}")


def _advice(result: RunResult, directory: Path, failed_tests: Sequence[Case]) -> str | None:
    if failed_tests and (command := result.run.command) in ("test", "torch"):
        return f"after a fix, run: ringcheck {command} --rerun-failed {shlex.quote(str(directory))}"
    if failed_tests:
        return f"see each failure, and a command that reruns it, in {directory / 'report.html'}"
    return _bench_advice(result) if result.run.command == "bench" else None


def _bench_advice(result: RunResult) -> str | None:
    rows = (row for benchmark in result.benchmarks for row in benchmark.rows)
    if wrong := next((row for row in rows if row.wrong), None):
        return f"to repeat just the first wrong size, add {_only(wrong.bytes)}"
    slower = [
        size
        for comparison in result.comparisons
        if comparison.verdict == "failed" and not comparison.advisory
        for size in comparison.sizes
        if size.shift == "slower"
    ]
    if not slower:
        return None
    worst = _only(max(slower, key=lambda size: size.ratio).bytes)
    return f"look at what changed since the baseline; to measure just the worst size, add {worst}"


def _only(size: int) -> str:
    return f"--min-bytes {size} --max-bytes {size}"
