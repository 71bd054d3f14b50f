"""The steps and the outcome of `bisect`: for the terminal, and as table rows."""

from collections.abc import Iterator

from rich.text import Text

from ringcheck.model.run import events
from ringcheck.model.run.bisection import Bisection, Mark, Step, Undecided
from ringcheck.model.run.ledger import Ledger
from ringcheck.model.units import counted, first_few
from ringcheck.report.changes import short_commit
from ringcheck.report.plain import one_line, plain
from ringcheck.report.progress import Display

STEP_HEADS = ("step", "stage", "build", "subject", "result", "evidence")
OUTCOME_HEADS = ("outcome", "build", "subject", "after", "evidence")

_STYLES: dict[Mark, str] = {"good": "green", "bad": "red", "skipped": "yellow"}
_MAX_SUBJECT, _MAX_REASON, _MAX_SUSPECTS = 50, 200, 8


class StepLines:
    """A listener that prints each step when it has been judged."""

    def __init__(self, display: Display) -> None:
        self._display = display
        self._shown = 0

    def __call__(self, event: events.Event, _ledger: Ledger) -> None:
        if isinstance(event, events.BisectionAdvanced):
            steps = event.bisection.steps
            self._display.print(*map(step_line, steps[self._shown :]))
            self._shown = len(steps)


def step_rows(found: Bisection) -> Iterator[tuple[str, ...]]:
    """Yields the cells under STEP_HEADS."""
    for number, step in enumerate(found.steps, 1):
        name, subject = step.revision.name, step.revision.subject or ""
        yield str(number), step.stage, name, subject, step.mark, _evidence(step)


def outcome_rows(found: Bisection) -> Iterator[tuple[str, ...]]:
    """Yields the cells under OUTCOME_HEADS."""
    for culprit in found.culprits:
        revision = culprit.revision
        label = "first bad" if revision.id == found.first_bad else "culprit"
        yield label, revision.id, revision.subject or "", culprit.parent.name, culprit.reason
    for left in found.left:
        yield "left", _suspects(left), "", left.good.name, left.reason


def step_line(step: Step) -> Text:
    subject = step.revision.subject
    return Text.assemble(
        (f"{step.stage:<13}", "dim"),
        (f"{step.mark:<8}", _STYLES[step.mark]),
        one_line(step.revision.name),
        (f" {one_line(subject, _MAX_SUBJECT)}" if subject else "", "dim"),
        f": {one_line(_evidence(step), _MAX_REASON)}",
    )


def bisection_lines(found: Bisection) -> Iterator[Text]:
    if found.steps:
        yield Text()
    for label, name, subject, after, reason in outcome_rows(found):
        style = "bold yellow" if label == "left" else "bold red"
        yield Text.assemble((label, style), plain(f" {name} {one_line(subject)}").rstrip())
        yield Text(f"  after {one_line(after)}: {one_line(reason)}")
    if found.builds:
        yield Text.assemble(("builds", "dim"), f" {plain(found.builds)}")


def _evidence(step: Step) -> str:
    return f"{step.reason} (from the earlier run)" if step.resumed else step.reason


def _suspects(left: Undecided) -> str:
    names = first_few(map(short_commit, left.suspects), _MAX_SUSPECTS)
    return f"{counted(len(left.suspects), 'suspect')}: {names}"
