"""The end of every run: its place in the history, and its verdict."""

from pathlib import Path

from rich.console import Console

from ringcheck.model.result import RunResult
from ringcheck.publish.delivery import DeliveryError
from ringcheck.report.console import closing_lines
from ringcheck.report.html import compile_common_templates
from ringcheck.report.json import print_json
from ringcheck.store.database import StoreError
from ringcheck.store.runs import store_run


def prepare() -> None:
    compile_common_templates()


def remember(result: RunResult, _directory: Path) -> None:
    """A sender, so that a history that is out of use gets only a warning."""
    try:
        store_run(result)
    except StoreError as error:
        raise DeliveryError(f"this run is not in the history: {error}") from None


def show(result: RunResult, directory: Path, console: Console, *, as_json: bool) -> None:
    for line in closing_lines(result, directory):
        console.print(line)
    if as_json:
        print_json(result)
