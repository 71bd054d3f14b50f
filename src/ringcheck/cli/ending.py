"""The end of every run: its place in the history, and its verdict."""

from pathlib import Path

from msgspec.structs import replace

from ringcheck.model.run.result import RunResult
from ringcheck.report.console import closing_lines
from ringcheck.report.json import print_json
from ringcheck.report.terminal import print_lines, warning_line
from ringcheck.store.database import StoreError
from ringcheck.store.runs import store_run


def remember(result: RunResult) -> bool:
    """A history that is out of use gets only a warning."""
    try:
        store_run(result)
    except StoreError as error:
        print_lines([warning_line(f"this run is not in the history: {error}")], stderr=True)
        return False
    return True


def show(result: RunResult, directory: Path, *, as_json: bool, remembered: bool) -> None:
    # A home that cannot be written has had its warning.
    findings = (f for f in result.findings if remembered or f.code != "durations_not_kept")
    print_lines(closing_lines(replace(result, findings=tuple(findings)), directory), stderr=as_json)
    if as_json:
        print_json(result)
