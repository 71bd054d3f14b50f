"""A run of test suites on the console: failures as they happen, and at the end where time went."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from statistics import fmean

from msgspec.structs import replace
from rich.segment import Segment, Segments
from rich.text import Text

from ringcheck.model.run import events
from ringcheck.model.run.cases import FAILING_THE_RUN, Case
from ringcheck.model.run.ledger import Ledger
from ringcheck.model.run.result import RunResult
from ringcheck.model.units import counted
from ringcheck.report.plain import plain
from ringcheck.report.progress import Display
from ringcheck.report.tables import table

MAX_IN_FULL = 25
MAX_NAMED = 200
_HEAD_LINES, _TAIL_LINES = 20, 40
_MAX_LINE_LENGTH = 1000
_MAX_OPEN_LINE_BYTES = 1 << 16
_SLOWEST, _BUSIEST = 5, 10
_MIN_SLOW_SECONDS = 0.01
_FIGURES: tuple[Callable[[Iterable[float]], float], ...] = (sum, fmean, min, max)
_STYLES: dict[str, str] = {
    **dict.fromkeys(FAILING_THE_RUN, "bold red"),
    **dict.fromkeys(("flaky", "unexpected_pass"), "bold yellow"),
}


class SuitesView:
    """A listener, once `attach` has given it a display."""

    def __init__(
        self, heading: str = "", summary: Callable[[RunResult], str] | None = None
    ) -> None:
        """A `heading` takes the place of the seed and workers, and a `summary` of the timings."""
        self._summary = summary
        self._heading = heading
        self._shown = 0
        self._cases: dict[tuple[str, str, int | None], Case] = {}  # by suite, test and job
        self._logs: dict[int | None, str] = {}
        self._open_lines: dict[str, bytes] = {}

    def attach(self, display: Display) -> "SuitesView":
        self._display = display
        return self

    def __call__(self, event: events.Event, ledger: Ledger) -> None:
        match event:
            case events.CaseEnded(case) if case.status in _STYLES:
                self._show(case)
            case events.JobStarted(job=job, log=log):
                self._logs[job] = str(self._display.directory / log)
            case events.RunStarted(run=run):
                self._display.print(Text(self._heading or _scheduling(run), "dim"))
            case events.RunEnded() if self._summary:
                self._display.print(Segments([Segment(f"\n{self._summary(ledger.result())}\n")]))
            case events.RunEnded(refusal=None):
                if self._shown > MAX_NAMED:
                    self._display.print(f"and {self._shown - MAX_NAMED:,} more in the report")
                self._display.print(*_timings(ledger.result()))

    def echo(self, tag: str, chunk: bytes) -> None:
        """Prints a worker's whole lines. An empty chunk says that its process has ended."""
        data = self._open_lines.pop(tag, b"") + chunk
        lines, newline, rest = data.rpartition(b"\n")
        if rest and (not chunk or len(rest) > _MAX_OPEN_LINE_BYTES):
            lines = data
        elif rest:
            self._open_lines[tag] = rest
        if lines or newline:
            text = plain(lines.decode(errors="backslashreplace").removesuffix("\r"))
            self._display.print(
                Segments([Segment(f"[{tag}] " + text.replace("\n", f"\n[{tag}] ") + "\n")])
            )

    def _show(self, case: Case) -> None:
        key = case.suite, case.id, case.job
        if earlier := self._cases.get(key):
            self._display.print(case_text(_news_of(case, earlier), None, in_full=True))
        else:
            self._shown += 1
            if self._shown > MAX_NAMED:
                return
            in_full = self._shown <= MAX_IN_FULL
            self._display.print(case_text(case, self._logs.get(case.job), in_full=in_full))
        self._cases[key] = case


def _news_of(case: Case, earlier: Case) -> Case:
    """Returns a case without the details that were shown before."""
    output = (case.output or "").removeprefix(earlier.output or "")
    return replace(case, output=output, rerun=None if case.rerun == earlier.rerun else case.rerun)


def _scheduling(run: events.RunInfo) -> str:
    settings, gpus = run.settings, run.machine.gpus
    parts = [f"seed {settings['seed']}", counted(settings["workers"], "worker")]
    parts += [counted(len(gpus), "GPU")] if gpus else []
    parts += [f"shard {settings['shard']}"] if settings["shard"] != "1/1" else []
    return ", ".join(parts)


def case_text(case: Case, log: str | None, *, in_full: bool) -> Text:
    text = Text.assemble(
        (case.status.replace("_", " ").upper(), _STYLES[case.status]),
        f" {plain(case.id)}",
        ("" if case.suite == case.id else f" ({plain(case.suite)})", "dim"),
    )
    reason = plain(case.reason or "").partition("\n")[0]
    if case.status == "unexpected_pass":
        reason = f"it is a known failure ({reason or 'no reason given'}), but passed"
    if reason:
        text.append(f": {reason}")
    if in_full and case.status != "flaky":
        for line in _shorten(plain(case.output or "").strip("\n").splitlines()):
            text.append(f"\n  | {line}")
        for label, value in (("rerun", case.rerun), ("log", log)):
            if value:
                text.append(f"\n  {label}: ", "dim").append(plain(value))
    return text


def _shorten(lines: list[str]) -> list[str]:
    if (more := len(lines) - _HEAD_LINES - _TAIL_LINES) > 1:
        lines[_HEAD_LINES:-_TAIL_LINES] = [f"[{counted(more, 'more line')} in the log]"]
    return [
        line if len(line) <= _MAX_LINE_LENGTH else line[:_MAX_LINE_LENGTH] + " [more in the log]"
        for line in lines
    ]


def _labels(result: RunResult) -> dict[str, str]:
    """Returns one name for suites that shared processes, since their time cannot be told apart."""
    groups: dict[str, set[str]] = {}
    hosts = {job.id: job.suite for job in result.jobs}
    for suite, host in {(case.suite, hosts.get(case.job or 0)) for case in result.cases}:
        if host and host != suite:
            group = groups.get(suite, {suite}) | groups.get(host, {host})
            groups.update(dict.fromkeys(group, group))
    return {suite: f"{min(group)} and {len(group) - 1} more" for suite, group in groups.items()}


def _timings(result: RunResult) -> Iterator[Text]:
    timed = (case for case in result.cases if (case.seconds or 0) >= _MIN_SLOW_SECONDS)
    slowest = heapq.nlargest(_SLOWEST, timed, key=lambda case: case.seconds or 0)
    rows = [(case.id, case.suite, f"{case.seconds:.2f}") for case in slowest]
    if rows:
        yield from (Text(), *table(("slowest tests", "suite", "seconds"), rows, left=range(2)))

    busy: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    processes: dict[str, int] = defaultdict(int)
    labels = _labels(result)
    for job in result.jobs:
        if job.suite and job.worker and job.ended is not None:
            label = labels.get(job.suite, job.suite)
            busy[label][job.worker] += job.ended - job.started
            processes[label] += 1
    busiest = heapq.nlargest(_BUSIEST, busy, key=lambda suite: sum(busy[suite].values()))
    loads = [
        (
            *(suite, str(len(workers)), f"{processes[suite]:,}"),
            *(f"{figure(workers.values()):.2f}" for figure in _FIGURES),
        )
        for suite, workers in busy.items()
        if suite in busiest
    ]
    heads = ("workers' seconds", "workers", "processes", "total", "mean", "min", "max")
    if loads:
        yield from (Text(), *table(heads, loads, left=[0]), Text())
