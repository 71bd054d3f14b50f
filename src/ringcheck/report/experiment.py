"""An experiment on the terminal: each variant's times, then a line for each variant."""

from dataclasses import dataclass

from rich.text import Text

from ringcheck.model.run import events
from ringcheck.model.run.ledger import Ledger
from ringcheck.report.comparison import comparison_lines
from ringcheck.report.plain import plain
from ringcheck.report.progress import Display

_STYLES = {"passed": "green", "skipped": "yellow"}


@dataclass
class ExperimentView:
    """A listener."""

    display: Display
    verbose: bool
    _width: int = 0

    def __call__(self, event: events.Event, _ledger: Ledger) -> None:
        match event:
            case events.CasesPlanned(ids=ids):
                self._width = max(map(len, ids))
            case events.ComparisonMade(comparison):
                lines = comparison_lines(comparison, verbose=self.verbose)
                self.display.print(*lines, plain(comparison.reason), "")
            case events.CaseEnded(case):
                why = "" if case.status == "skipped" else plain(case.reason or "")  # skips follow
                line = Text.assemble(
                    (f"{case.status:<7}", _STYLES.get(case.status, "bold red")),
                    f" {case.id:<{self._width}}  {why}".rstrip(),
                )
                self.display.print(line)
