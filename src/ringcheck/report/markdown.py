"""summary.md: the verdict first, then as much as fits a CI summary page."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ringcheck.model.bench.comparison import format_change
from ringcheck.model.bench.series import split_series
from ringcheck.model.run.cases import Case
from ringcheck.model.run.result import RunResult
from ringcheck.model.units import format_size
from ringcheck.report import bisection, changes, check, fleet, tuning
from ringcheck.report.comparison import advisory_note, curve_title, difference_lines
from ringcheck.report.figures import (
    SUMMARY_HEADS,
    UNKNOWN,
    failures,
    summary_cells,
    verdict_word,
)
from ringcheck.report.libraries import libraries_used, versions_stated
from ringcheck.report.plain import one_line, plain

_MAX_ROWS = 200
_MAX_CELL_LENGTH = 300
_MAX_OUTPUTS, _MAX_OUTPUT_LINES = 10, 40
# An underscore between letters is never emphasis, and names read better without a backslash.
_SPECIAL = re.compile(r"[\\`*~\[\]<>|&#!$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)")


def render_markdown(result: RunResult) -> bytes:
    checkout = changes.describe_checkout(result.run.commit, result.run.branch)
    lines = [
        f"# ringcheck {_escape(result.run.command)}: {verdict_word(result.verdict)}",
        "",
        f"Result: {_escape(result.reason)}",
        "",
        f"Run {_escape(result.run.id)} on {_escape(result.run.machine.hostname)}: "
        + _escape(result.run.command_line),
        *(("", f"Commit: {_escape(checkout)}") if checkout else ()),
        *(("", f"[The CI run]({link})") if (link := result.run.web_link) else ()),
        *_table(
            "Findings",
            ("severity", "code", "finding", "what to try"),
            ((f.severity, f.code, f.message, f.advice) for f in result.findings),
        ),
        *_bisection(result),
        *_changes(result),
        *_table(
            "Cases that did not pass",
            ("suite", "case", "status", "reason"),
            (
                (case.suite, case.id, case.status, case.reason)
                for case in (*failures(result), *_excused(result))
            ),
        ),
        *_outputs(result),
        *_table("Coverage", check.AREA_HEADS, check.area_rows(result)),
        *_hosts(result),
        *_tuning(result),
        *_comparisons(result),
        *(() if result.fleet or result.tuning or result.bisect else _benchmarks(result)),
        *_table("Libraries", ("path", "version", "SHA-256", "used by"), _libraries(result)),
    ]
    return "\n".join([*lines, ""]).encode()


def _bisection(result: RunResult) -> Iterator[str]:
    if found := result.bisect:
        yield from _table("Outcome", bisection.OUTCOME_HEADS, bisection.outcome_rows(found))
        yield from _table("Steps", bisection.STEP_HEADS, bisection.step_rows(found))


def _changes(result: RunResult) -> Iterator[str]:
    if found := result.changes:
        yield from ("", "## Changes", "", f"Against {_escape(found.baseline)}: {found.summary}.")
        rows = map(changes.change_cells, changes.in_order(found))
        yield from _table(None, changes.CHANGE_HEADS, rows)
        if commands := changes.how_to_bisect(found):
            yield from ("", changes.BISECT_ADVICE, "", *(f"    {line}" for line in commands))


def _excused(result: RunResult) -> Iterator[Case]:
    for status in ("known_failure", "skipped"):
        yield from (case for case in result.cases if case.status == status)


def _outputs(result: RunResult) -> Iterator[str]:
    cases = [case for case in failures(result) if case.output][:_MAX_OUTPUTS]
    if cases:
        yield from ("", "## The end of their output")
    for case in cases:
        lines = plain(case.output or "").strip("\n").split("\n")[-_MAX_OUTPUT_LINES:]
        # An indented block has no end mark that its text could imitate.
        yield from ("", f"### {_escape(case.id)}", "")
        yield from (f"    {line[:_MAX_CELL_LENGTH]}" for line in lines)


def _hosts(result: RunResult) -> Iterator[str]:
    if result.fleet:
        yield from ("", "## Hosts", "", f"Measured: {_escape(fleet.basis(result.fleet))}")
        yield from _table(None, fleet.HOST_HEADS, fleet.host_rows(result.fleet))


def _tuning(result: RunResult) -> Iterator[str]:
    if result.tuning:
        for tuned in result.tuning.collectives:
            title = f"Best settings of {_escape(tuned.collective)}"
            yield from _table(title, tuning.BAND_HEADS, tuning.band_rows(tuned))
            yield from ("", f"One set of variables: {_escape(tuning.single_text(tuned))}")
        yield from ("", f"The plugin's file: {_escape(tuning.file_text(result.tuning))}")


def _comparisons(result: RunResult) -> Iterator[str]:
    for comparison in result.comparisons:
        title = _escape(f"{comparison.candidate} against {comparison.baseline}")
        yield from ("", f"## {title}", "", f"Result: {_escape(comparison.reason)}")
        if comparison.advisory:
            yield from ("", _escape(advisory_note(comparison, result)))
        changes = (
            (
                curve_title(curve),
                *map(format_size, (change.first_bytes, change.last_bytes)),
                f"{format_change(change.ratio)}, {change.shift}",
            )
            for curve in comparison.curves
            for change in curve.changes
        )
        yield from _table(None, ("benchmark", "from", "to", "time"), changes)
        yield from _table(None, ("differs",), ([line] for line in difference_lines(comparison)))


def _benchmarks(result: RunResult) -> Iterator[str]:
    all_series = split_series(result.benchmarks)
    if not any(series.benchmark.variant for series in all_series):
        return _table("Benchmarks", SUMMARY_HEADS, map(summary_cells, all_series))
    rows = ((*summary_cells(series), series.benchmark.variant) for series in all_series)
    return _table("Benchmarks", (*SUMMARY_HEADS, "variant"), rows)


def _libraries(result: RunResult) -> Iterator[tuple[str | None, ...]]:
    for library, use in libraries_used(result).items():
        yield from ((file.path, library.version, file.sha256, str(use)) for file in library.files)
    for version, sources in versions_stated(result).items():
        yield None, version, None, f"as stated by {sources}"


def _table(
    title: str | None, heads: Sequence[str], rows: Iterable[Sequence[str | None]]
) -> Iterator[str]:
    listed = list(rows)
    if not listed:
        return
    yield from ("", f"## {title}") if title else ()
    yield from ("", f"| {' | '.join(heads)} |", "|" + "---|" * len(heads))
    for row in listed[:_MAX_ROWS]:
        yield f"| {' | '.join(_escape(cell or UNKNOWN) for cell in row)} |"
    if more := len(listed[_MAX_ROWS:]):
        yield from ("", f"{more:,} more are in result.json.")


def _escape(text: str) -> str:
    line = one_line(text, _MAX_CELL_LENGTH)
    return _SPECIAL.sub(r"\\\g<0>", line)
