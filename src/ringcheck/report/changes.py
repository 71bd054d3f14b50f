"""What has changed since earlier runs: new and old failures, and where each began."""

import re
from collections.abc import Iterator, Sequence
from typing import get_args

from rich.text import Text

from ringcheck.model.run.changes import ChangeKind, RunRef, TestChange, TestChanges
from ringcheck.model.run.result import RunResult
from ringcheck.model.units import counted, first_few
from ringcheck.report.bisect_advice import bisect_commands
from ringcheck.report.plain import one_line

BISECT_ADVICE = "To find the commit, set BUILD to your build command, and run:"
CHANGE_HEADS = ("change", "test", "suite", "detail")

_STYLES: dict[ChangeKind, str] = {
    "new_failure": "bold red",
    "old_failure": "red",
    "vanished": "yellow",
    "slower": "yellow",
    "fixed": "green",
}
_MAX_LISTED = 25  # of each kind
_MAX_RANGES = 3
_MAX_NAME = 60


def short_commit(commit: str) -> str:
    return commit[:12] if re.fullmatch("[0-9a-f]{40,64}", commit) else commit


def short_name(id: str) -> str:
    """Cuts a long name at its start, since the tests of one file or class differ at their ends."""
    name = one_line(id)
    return name if len(name) <= _MAX_NAME else "…" + name[1 - _MAX_NAME :]


def describe_checkout(commit: str | None, branch: str | None) -> str:
    """`0123456789ab on main`, or as much of that as is known."""
    known = [short_commit(commit)] if commit else []
    return " ".join([*known, "on", branch] if branch else known)


def in_order(changes: TestChanges) -> list[TestChange]:
    return [test for kind in get_args(ChangeKind) for test in changes.of_kind(kind)]


def change_cells(test: TestChange) -> tuple[str, str, str, str]:
    return _words(test.kind), test.id, test.suite, describe_change(test)


def describe_change(test: TestChange) -> str:
    if test.kind == "slower":
        return f"{test.seconds_before or 0:.2f} s became {test.seconds_now or 0:.2f} s"
    now, before = _words(test.now or "absent"), _words(test.before or "absent")
    if test.kind in ("new_failure", "old_failure"):
        return f"{now}; {_origin(test)}"
    return f"{before} before, now {now}"


def failure_origins(changes: TestChanges) -> list[str]:
    """A sentence for each group of new failures that began together, then one for the old ones."""
    groups: dict[str, list[str]] = {}
    for test in changes.of_kind("new_failure"):
        groups.setdefault(_origin(test), []).append(short_name(test.id))
    lines = [
        f"{counted(len(ids), 'new failure')} ({origin}): {first_few(ids, 3)}"
        for origin, ids in list(groups.items())[:_MAX_RANGES]
    ]
    if more := sum(map(len, list(groups.values())[_MAX_RANGES:])):
        lines.append(counted(more, "more new failure"))
    if old := changes.of_kind("old_failure"):
        origins = set(map(_origin, old))
        origin = f" ({origins.pop()})" if len(origins) == 1 else ""
        names = first_few((short_name(test.id) for test in old), 3)
        lines.append(f"{counted(len(old), 'old failure')}{origin}: {names}")
    return list(map(one_line, lines))


def how_to_bisect(changes: TestChanges) -> list[str]:
    return bisect_commands(changes.of_kind("new_failure"), changes.of_kind("old_failure"))


def failure_age_lines(result: RunResult) -> Iterator[Text]:
    """What the history knew of a run's failures. `compare` has a whole list in place of it."""
    if result.changes and result.run.command != "compare":
        yield from map(Text, failure_origins(result.changes))
        yield from bisect_lines(how_to_bisect(result.changes))


def change_lines(changes: TestChanges, *, verbose: bool = False) -> Iterator[Text]:
    """The list that `compare` prints."""
    yield Text(f"against {one_line(changes.baseline)}", "dim")
    for kind, style in _STYLES.items():
        tests = changes.of_kind(kind)
        shown = tests if verbose else tests[:_MAX_LISTED]
        for label, id, suite, detail in map(change_cells, shown):
            where = (f" ({one_line(suite)})", "dim")
            yield Text.assemble((label, style), f" {one_line(id)}", where, f": {one_line(detail)}")
        if more := len(tests) - len(shown):
            yield Text(f"and {more:,} more; --verbose lists them", "dim")
    yield from bisect_lines(how_to_bisect(changes))


def bisect_lines(commands: Sequence[str]) -> Iterator[Text]:
    if commands:
        yield Text(BISECT_ADVICE, "bold")
        yield from (Text(f"  {command}") for command in commands)


def _origin(failure: TestChange) -> str:
    good, bad = failure.last_pass, failure.first_failure
    if good and bad and good.commit and good.commit == bad.commit:
        return f"last passed in {good.run}, and then failed at the same commit"
    since = f"failing since {_place(bad)}" if bad and failure.kind == "old_failure" else ""
    if good:
        return ", ".join(
            filter(None, (since, f"last passed {'at' if good.commit else 'in'} {_place(good)}"))
        )
    if failure.kind == "new_failure":
        return f"{_words(failure.before)} before" if failure.before else "a new test"
    return f"{since} or earlier" if since else f"{_words(failure.before or 'failed')} before"


def _place(ref: RunRef) -> str:
    return short_commit(ref.commit) if ref.commit else f"run {ref.run}"


def _words(name: str) -> str:
    return name.replace("_", " ")
