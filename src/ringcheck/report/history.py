"""The history on a terminal, and the words that the server's pages share with it."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from rich.text import Text

from ringcheck.model.bench.comparison import format_percent
from ringcheck.model.run.cases import FAILING_THE_RUN
from ringcheck.model.store.history import (
    Change,
    FlakyTest,
    RunEntry,
    SeriesKey,
    TestTimeline,
    Trend,
)
from ringcheck.model.units import counted, format_size
from ringcheck.report.bisect_advice import bisect_commands
from ringcheck.report.changes import bisect_lines, describe_change, describe_checkout
from ringcheck.report.figures import UNKNOWN, number, verdict_word
from ringcheck.report.plain import one_line
from ringcheck.report.tables import table
from ringcheck.report.terminal import VERDICT_STYLES

_LEVELS = "▁▂▃▄▅▆▇█"
_ASCII_LEVELS = "_.-=+*#@"
_SPARKLINE_WIDTH = 100
_LATEST_POINTS = 5
_MAX_REASON = 100
_MIN_SPAN = 0.2  # of the largest value, so that noise does not look like a change


def format_moment(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M}"


def run_lines(runs: Sequence[RunEntry]) -> Iterator[Text]:
    with_commits = any(run.commit or run.branch for run in runs)
    rows = [
        (
            run.id + (" (pinned)" if run.pinned else ""),
            format_moment(run.started),
            " ".join(filter(None, (run.command, run.profile))),
            verdict_word(run.verdict),
            run.host,
            *([describe_checkout(run.commit, run.branch) or UNKNOWN] if with_commits else []),
            run.library or UNKNOWN,
            one_line(run.reason, _MAX_REASON),
        )
        for run in runs
    ]
    heads = ["run", "started (UTC)", "command", "verdict", "host"]
    heads += [*["commit"] * with_commits, "library", "reason"]
    head, *lines = table(heads, rows, left=range(len(heads)))
    yield head
    for run, line in zip(runs, lines, strict=True):
        start = head.plain.index("verdict")
        line.stylize(VERDICT_STYLES[run.verdict], start, start + len(run.verdict))
        yield line


def series_heading(key: SeriesKey, detail: str = "") -> Text:
    return Text.assemble(
        (one_line(key.name) + detail, "bold"),
        f"  {one_line(key.describe_hardware())}\n",
        (one_line(key.describe_settings()), "dim"),
    )


def trend_lines(trend: Trend, *, ascii_only: bool) -> Iterator[Text]:
    yield series_heading(trend.series, f" at {format_size(trend.bytes)}")
    times = [point.time_us for point in trend.points[-_SPARKLINE_WIDTH:]]
    yield Text.assemble(
        (_sparkline(times, _ASCII_LEVELS if ascii_only else _LEVELS), "cyan"),
        f"  {number(min(times))} to {number(max(times))} us over {counted(len(times), 'run')}",
    )
    rows = [
        (
            point.run + ("" if point.good else " (not passed)"),
            point.library or UNKNOWN,
            number(point.time_us),
            number(point.bandwidth),
        )
        for point in trend.points[-_LATEST_POINTS:]
    ]
    yield from table(("run", "library", "time us", "GB/s"), rows, left=range(2))
    yield from (change_line([change]) for change in trend.changes)


def change_line(changes: Sequence[Change]) -> Text:
    """Of sizes that moved the same way in one run."""
    style = "red" if changes[0].ratio > 1 else "green"
    run = one_line(changes[0].first_after.run)
    return Text.assemble("changed in ", (run, style), f": {one_line(describe_changes(changes))}")


def describe_changes(changes: Sequence[Change]) -> str:
    """`31% slower at 4 MiB; the run before is ...; library 2.27.7 to 2.28.3`."""
    largest = max(changes, key=lambda change: abs(change.ratio - 1))
    way = "slower" if largest.ratio > 1 else "faster"
    what = f"{format_percent(abs(largest.ratio - 1))} {way} at {format_size(largest.bytes)}"
    if len(changes) > 1:
        sizes = [change.bytes for change in changes]
        span = f"{format_size(min(sizes))} to {format_size(max(sizes))}"
        what += f", the most of {len(sizes)} sizes from {span}"
    before, after = largest.last_before, largest.first_after
    what += f"; the run before is {before.run}"
    if before.library != after.library:
        return f"{what}; library {before.library or 'unknown'} became {after.library or 'unknown'}"
    return f"{what}; same library" if after.library else what


def flaky_lines(tests: Sequence[FlakyTest]) -> list[Text]:
    heads = ("test", "suite", "on", "last in", "runs", "failed", "passed on retry")
    rows = [
        (t.id, t.suite, t.hardware, t.last_run, str(t.runs), str(t.failed), str(t.retried))
        for t in tests
    ]
    return table(heads, rows, left=range(4))


def timeline_lines(test: TestTimeline) -> Iterator[Text]:
    results = test.results
    yield Text.assemble((one_line(test.id), "bold"), (f" ({one_line(test.suite)})", "dim"))
    setups = [", ".join(filter(None, (each.profile, each.hardware))) for each in results]
    heads = ("run", "started (UTC)", "commit", "on", "status", "seconds", "reason")
    rows = [
        (
            result.run,
            format_moment(result.started),
            describe_checkout(result.commit, result.branch) or UNKNOWN,
            setup,
            result.status.replace("_", " "),
            number(result.seconds),
            one_line((result.reason or "").partition("\n")[0], _MAX_REASON),
        )
        for result, setup in zip(results, setups, strict=True)
    ]
    styles = ("red" if result.status in FAILING_THE_RUN else "" for result in results)
    yield from table(heads, rows, left=(0, 1, 2, 3, 4, 6), styles=styles)
    if test.failure:
        yield Text(one_line(describe_change(test.failure)))
        yield from bisect_lines(bisect_commands([test.failure]))


def _sparkline(values: Sequence[float], levels: str) -> str:
    least = min(values)
    span = max(max(values) - least, _MIN_SPAN * max(values))
    return "".join(levels[round((value - least) / span * (len(levels) - 1))] for value in values)
