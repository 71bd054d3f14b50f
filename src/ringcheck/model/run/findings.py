"""What ringcheck noticed beyond single results."""

from collections.abc import Iterable
from typing import Literal, get_args

from msgspec import Struct

Severity = Literal["error", "warning", "note"]  # the worst first

# The code of a finding that denies a run its pass without failing it.
NOTHING_TESTED = "nothing_tested"


class Evidence(Struct, frozen=True):
    """The line that shows a finding."""

    path: str
    line: int | None = None
    text: str | None = None


class Finding(Struct, frozen=True, kw_only=True):
    code: str
    message: str
    severity: Severity = "error"  # an error fails its run
    advice: str | None = None  # what to try
    ranks: tuple[int, ...] = ()  # the ranks at fault, where known
    evidence: Evidence | None = None


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Sorts by severity, and otherwise keeps the order."""
    return sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))
