"""What ringcheck noticed beyond single results."""

from typing import Literal

from msgspec import Struct

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")  # the worst first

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
