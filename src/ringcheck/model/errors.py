"""The errors that end in a message, not in a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path


class UsageError(Exception):
    """Bad usage, configuration or input. The message names the place and the cure."""


class SetUpError(UsageError):
    """A host cannot take part in a launch, which says nothing of the library under test."""

    def __init__(self, problem: str, log: Path) -> None:
        super().__init__(f"{problem}; the set-up is at fault, not the library (see {log})")
        self.problem, self.log = problem, log


class DeliveryError(Exception):
    """A server did not take or answer a request. The message names no secret."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status  # of the last HTTP answer, if there was one


def unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """Says that `name` is no valid `kind`, and offers the nearest valid ones."""
    by_lower_case = {choice.lower(): choice for choice in known}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1)
    if nearest:
        return f"unknown {kind} {name!r}; did you mean {by_lower_case[nearest[0]]!r}?"
    return f"unknown {kind} {name!r}; choose from: {', '.join(by_lower_case.values())}"
