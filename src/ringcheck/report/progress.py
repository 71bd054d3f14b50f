"""Live progress on standard error: one line on a terminal, an occasional line elsewhere."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from ringcheck.model.bench.benchmarks import series_id
from ringcheck.model.check.summary import CheckSummary
from ringcheck.model.run import events
from ringcheck.model.run.cases import FAILING
from ringcheck.model.run.ledger import Ledger
from ringcheck.model.units import counted, format_seconds, format_size
from ringcheck.report.plain import plain

if TYPE_CHECKING:
    from rich.live import Live

_QUIET_SECONDS = 15  # between lines where there is no terminal


class Progress:
    """A listener, and a context manager that clears its line at the end."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._began = self._last_line = time.monotonic()
        self._planned = 0
        self._ended: dict[tuple[str, str], bool] = {}  # whether each case failed
        self._failed = 0
        self._collectives: dict[int, str] = {}
        self._doing = "starting"
        self._search: CheckSummary | None = None
        self._launches: events.LaunchesAdvanced | None = None
        self._first_launch: tuple[int, float] | None = None  # how many were done, and when
        self._live: Live | None = None

    def __enter__(self) -> "Progress":
        if self._console.is_interactive:
            self._live = self._make_live()
            self._live.start(refresh=True)
        return self

    def __exit__(self, *_error: object) -> None:
        if self._live:
            self._live.stop()
        self._live = None

    def print_above(self, console: Console, *renderables: object) -> None:
        """Prints to another console that may share the terminal with the live line."""
        if self._live:
            self._live.stop()
        for renderable in renderables:
            console.print(renderable)
        if self._live:
            self._live.start(refresh=True)

    def __call__(self, event: events.Event, _ledger: Ledger) -> None:
        match event:
            case events.CasesPlanned(ids=ids):
                self._planned += len(ids)
            case events.CaseEnded(case=case):
                failed = case.status in FAILING
                self._failed += failed - self._ended.get((case.suite, case.id), False)
                self._ended[case.suite, case.id] = failed
            case events.JobStarted(name=name):
                self._doing = name
            case events.CheckAdvanced(check=check):
                self._search = check
            case events.LaunchesAdvanced():
                self._launches = event
                self._first_launch = self._first_launch or (event.done, time.monotonic())
            case events.BenchmarkStarted(index=index, benchmark=benchmark):
                self._doing = self._collectives[index] = benchmark.collective or "benchmark"
            case events.RowMeasured(index=index, row=row):
                series = series_id(self._collectives[index], row.dtype, row.op)
                self._doing = f"{series} {format_size(row.bytes)}"
        now = time.monotonic()
        if not self._console.is_interactive and now - self._last_line >= _QUIET_SECONDS:
            self._last_line = now
            self._console.print(self._line())

    def _line(self) -> str:
        done, elapsed = len(self._ended), time.monotonic() - self._began
        if search := self._search:  # whose cases all end at once
            left = format_seconds(max(search.planned_seconds - search.seconds, 0))
            faults = counted(len(search.faults), "fault")
            doing = "shrinking a failure" if search.shrinking else search.extent
            return f"[{format_seconds(elapsed)}, about {left} left, {faults}] {doing}"
        parts = [f"{done:,}/{self._planned:,}", format_seconds(elapsed)]
        if self._launches:
            parts = [*self._launch_progress(self._launches, elapsed)]
        elif 0 < done < self._planned:
            parts.append(f"about {format_seconds(elapsed / done * (self._planned - done))} left")
        if self._failed:
            parts.append(f"{self._failed:,} failed")
        return f"[{', '.join(parts)}] {plain(self._doing)}"

    def _launch_progress(self, state: events.LaunchesAdvanced, elapsed: float) -> Iterator[str]:
        yield f"{state.done}{f'/{state.planned}' if state.planned else ''} launches of each"
        yield format_seconds(elapsed)
        before, since = self._first_launch or (0, 0)
        if state.seconds_left is not None:
            yield f"at most {format_seconds(state.seconds_left)} left"
        elif state.planned and state.done > before:
            each = (time.monotonic() - since) / (state.done - before)
            yield f"about {format_seconds(each * (state.planned - state.done))} left"

    def _make_live(self) -> "Live":
        from rich.live import Live
        from rich.spinner import Spinner

        spinner = Spinner("line" if self._console.options.ascii_only else "dots")

        def render() -> Spinner:
            line = Text(self._line())
            line.truncate(self._console.width - 3)
            spinner.update(text=line)
            return spinner

        return Live(
            console=self._console,
            get_renderable=render,
            refresh_per_second=4,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )


@dataclass(frozen=True)
class Display:
    """Where a listener shows the results of a run as they come."""

    console: Console
    progress: Progress
    directory: Path  # of the run

    def print(self, *renderables: object) -> None:
        self.progress.print_above(self.console, *renderables)
