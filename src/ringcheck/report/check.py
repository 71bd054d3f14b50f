"""What a run of `check` found and covered."""

from collections.abc import Iterator

from rich.columns import Columns
from rich.console import RenderableType
from rich.text import Text

from ringcheck.model.run import events
from ringcheck.model.run.cases import FAILING_THE_RUN
from ringcheck.model.run.ledger import Ledger
from ringcheck.model.run.result import RunResult
from ringcheck.model.units import format_seconds
from ringcheck.report.plain import plain
from ringcheck.report.progress import Display

AREA_HEADS = ("area", "calls that were right", "status")


class FaultLines:
    """A listener that prints each fault when it is found, since the search may go on for hours."""

    def __init__(self, display: Display) -> None:
        self._display = display
        self._printed: set[str] = set()

    def __call__(self, event: events.Event, _ledger: Ledger) -> None:
        for fault in event.check.faults if isinstance(event, events.CheckAdvanced) else ():
            if fault.summary not in self._printed:
                self._printed.add(fault.summary)
                label = ("known fault", "yellow") if fault.is_known else ("fault", "bold red")
                self._display.print(
                    Text.assemble(label, f" {fault.number}: {plain(fault.summary)}")
                )


def area_rows(result: RunResult) -> list[tuple[str, str, str]]:
    """Returns a row for each area that the library has."""
    calls = result.check.areas if result.check else None
    return [
        (case.id, f"{calls.get(case.id, 0):,}", case.status.replace("_", " "))
        for case in result.cases
        if calls is not None and case.status != "skipped"
    ]


def coverage_lines(result: RunResult) -> Iterator[RenderableType]:
    assert result.check
    rows = area_rows(result)
    if result.check.seed is None or not rows:
        return
    failed = {case.id for case in result.cases if case.status in FAILING_THE_RUN}
    name_width, calls_width = (max(len(row[column]) for row in rows) for column in (0, 1))
    yield Text(f"{result.check.extent}, in {format_seconds(result.check.seconds)}:", style="bold")
    cells = (
        Text(
            f"{'!' if area in failed else ' '} {plain(area):{name_width}} {calls:>{calls_width}}",
            style="red" if area in failed else "",
        )
        for area, calls, _ in rows
    )
    yield from (Columns(cells, padding=(0, 2), column_first=True), "")
