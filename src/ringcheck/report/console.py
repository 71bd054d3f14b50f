"""The results of a run on standard output, as they come."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace
from rich.console import RenderableType
from rich.text import Text

from ringcheck.model.bench.benchmarks import Benchmark
from ringcheck.model.bench.series import split_series
from ringcheck.model.run import events
from ringcheck.model.run.findings import Finding
from ringcheck.model.run.ledger import Ledger
from ringcheck.model.run.result import RunResult
from ringcheck.model.units import counted, first_few, format_seconds
from ringcheck.report.bisection import bisection_lines
from ringcheck.report.check import coverage_lines
from ringcheck.report.comparison import comparison_lines
from ringcheck.report.fleet import fleet_lines
from ringcheck.report.libraries import libraries_used, versions_stated
from ringcheck.report.next_steps import next_steps
from ringcheck.report.plain import plain
from ringcheck.report.progress import Display
from ringcheck.report.tables import SeriesTable, finding_lines, summary_table
from ringcheck.report.terminal import verdict_line
from ringcheck.report.tuning import tuning_lines

_MAX_FINDINGS = 10
_MAX_SKIP_REASONS = _MAX_VERSIONS = 10
# Addresses, process ids and ports, in which a library's messages differ from launch to launch.
_PER_LAUNCH = re.compile(r"0x[0-9a-f]+|<\d+>|\bpid \d+")


class BenchmarkTables:
    """A listener that prints each benchmark when it ends.

    Of a matrix of types and operations it prints only the first series with wrong values, unless
    `verbose`; the closing summary has a line for each.
    """

    def __init__(self, display: Display, *, verbose: bool = False) -> None:
        self._display = display
        self._verbose = verbose
        self._unfinished: set[int] = set()

    def __call__(self, event: events.Event, ledger: Ledger) -> None:
        match event:
            case events.BenchmarkStarted(index=index):
                self._unfinished.add(index)
            case events.BenchmarkEnded(index=index):
                self._unfinished.discard(index)
                self._print(ledger.benchmark(index))
            case events.RunEnded():  # after Ctrl-C, what was measured is still worth seeing
                for index in sorted(self._unfinished):
                    self._print(ledger.benchmark(index))

    def _print(self, benchmark: Benchmark) -> None:
        shown = split_series([benchmark])
        if benchmark.variant:  # one launch of many, which a comparison sums up
            shown = [series for series in shown if series.wrong]
        if len(shown) > 1 and not self._verbose:
            shown = [series for series in shown if series.wrong][:1]
        for series in shown:
            self._display.print(SeriesTable(series), "")


def closing_lines(result: RunResult, directory: Path | None) -> Iterator[RenderableType]:
    """The lines that end every run, with the verdict last."""
    series = split_series(b for b in result.benchmarks if b.variant is None)
    if len(series) > 1:
        yield summary_table(series)
        yield ""
    for comparison in result.comparisons:
        if not comparison.advisory:
            yield from comparison_lines(comparison)
    yield from coverage_lines(result) if result.check else ()
    yield from fleet_lines(result.fleet) if result.fleet else ()
    yield from tuning_lines(result.tuning) if result.tuning else ()
    yield from bisection_lines(result.bisect) if result.bisect else ()
    skips = Counter(case.reason for case in result.cases if case.status == "skipped")
    for reason, count in skips.most_common(_MAX_SKIP_REASONS):
        why = plain(reason or "no reason given").partition("\n")[0]
        yield Text.assemble(("skipped", "yellow"), f" {counted(count, 'case')}: {why}")
    shown = _repeats(result.findings)[:_MAX_FINDINGS]
    yield from (finding_lines(_counted(same)) for same in shown)
    told = sum(len(same) if same[0].severity == "warning" else 1 for same in shown)
    if more := len(result.findings) - told:
        yield f"and {counted(more, 'more finding')} in the report"
    yield from () if result.bisect else _library_lines(result)
    took = f" ({format_seconds(result.seconds)})" if result.seconds is not None else ""
    if directory is not None:
        yield _labelled("results", f"{directory}{took}")
    yield from next_steps(result, directory)
    yield verdict_line(result.verdict, result.reason)


def _library_lines(result: RunResult) -> Iterator[Text]:
    for library, use in libraries_used(result).items():
        digest = f", {library.digests}" if library.digests else ""
        what = f"{library.version or 'unknown version'}{digest}, {use}"
        yield _labelled("library", f"{library.path} ({what})")
    stated = list(versions_stated(result).items())
    for version, sources in stated[:_MAX_VERSIONS]:
        yield _labelled("library", f"{version}, as stated by {sources}")
    if more := len(stated[_MAX_VERSIONS:]):
        yield _labelled("library", f"and {counted(more, 'more version')} in the report")


def _repeats(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Groups the warnings and notes that cases and variants repeat, each under its own name."""
    groups: dict[object, list[Finding]] = {}
    for place, finding in enumerate(findings):
        message = _PER_LAUNCH.sub("", finding.without_subjects().message)
        gist = finding.severity, finding.code, message, finding.ranks
        groups.setdefault(place if finding.severity == "error" else gist, []).append(finding)
    return list(groups.values())


def _counted(same: list[Finding]) -> Finding:
    """The first of equal findings. A repeated warning says how often, and for what, it came."""
    if len(same) == 1 or same[0].severity != "warning":
        return same[0]
    subjects = dict.fromkeys(each.subjects[0] for each in same if each.subjects)
    often = f"{len(same):,} times" + (f": {first_few(subjects)}" if subjects else "")
    first = same[0].without_subjects()
    return replace(first, message=f"{first.message} ({often})")


def _labelled(label: str, text: str) -> Text:
    return Text.assemble((label, "dim"), f" {plain(text)}")
