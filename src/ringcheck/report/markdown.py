"""summary.md: the verdict first, then as much as fits a CI summary page."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ringcheck.model.cases import PASSING
from ringcheck.model.result import RunResult
from ringcheck.model.units import name_ranks
from ringcheck.report.figures import SUMMARY_HEADS, UNKNOWN, libraries_used, split_series
from ringcheck.report.terminal import plain, verdict_word

_MOST_ROWS = 200
_MOST_CELL_LENGTH = 300
# An underscore between letters is never emphasis, and names read better without a backslash.
_SPECIAL = re.compile(r"[\\`*~\[\]<>|&#!$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)")


def render_markdown(result: RunResult) -> bytes:
    lines = [
        f"# ringcheck {result.run.command}: {verdict_word(result.verdict)}",
        "",
        f"Result: {_escape(result.reason)}",
        "",
        f"Run {result.run.id} on {_escape(result.run.machine.hostname)}: "
        + _escape(result.run.command_line),
        *_table(
            "Findings",
            ("severity", "code", "finding", "what to try"),
            ((f.severity, f.code, f.message, f.advice) for f in result.findings),
        ),
        *_table(
            "Cases that did not pass",
            ("suite", "case", "status", "reason"),
            (
                (case.suite, case.id, case.status, case.reason)
                for case in sorted(result.cases, key=lambda case: case.status == "skipped")
                if case.status not in PASSING
            ),
        ),
        *_table(
            "Benchmarks",
            SUMMARY_HEADS,
            (series.summary_cells() for series in split_series(result.benchmarks)),
        ),
        *_table(
            "Libraries",
            ("path", "version", "SHA-256", "used by"),
            (
                (library.path, library.version, library.sha256, name_ranks(ranks))
                for library, ranks in libraries_used(result).items()
            ),
        ),
    ]
    return "\n".join([*lines, ""]).encode()


def _table(title: str, heads: Sequence[str], rows: Iterable[Sequence[str | None]]) -> Iterator[str]:
    listed = list(rows)
    if not listed:
        return
    yield from ("", f"## {title}", "", f"| {' | '.join(heads)} |", "|" + "---|" * len(heads))
    for row in listed[:_MOST_ROWS]:
        yield f"| {' | '.join(_escape(cell or UNKNOWN) for cell in row)} |"
    if more := len(listed[_MOST_ROWS:]):
        yield from ("", f"{more:,} more are in result.json.")


def _escape(text: str) -> str:
    line = " ".join(plain(text).split())
    if len(line) > _MOST_CELL_LENGTH:
        line = line[:_MOST_CELL_LENGTH] + "…"
    return _SPECIAL.sub(r"\\\g<0>", line)
