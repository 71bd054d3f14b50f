"""What ringcheck noticed beyond single results."""

from collections.abc import Iterable
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from ringcheck.model.run.finding_codes import CODES, Severity
from ringcheck.model.run.hangs import Hang
from ringcheck.model.units import first_few, name_ranks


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
    # The variant and the case that it is about. None in a record from before this field.
    subjects: tuple[str, ...] | None = None
    hosts: tuple[str, ...] = ()  # the hosts at fault, where known
    hang: Hang | None = None  # where the ranks stood, if this finding accounts for a hang

    @classmethod
    def of(
        cls,
        code: str,
        message: str,
        *,
        severity: Severity | None = None,
        advice: str | None = None,
        ranks: Iterable[int] = (),
        hosts: Iterable[str] = (),
        evidence: Evidence | None = None,
        hang: Hang | None = None,
    ) -> "Finding":
        """A new finding, with its code's usual severity and advice unless others are given."""
        usual = CODES[code]
        return cls(
            code=code,
            message=message,
            severity=severity or usual.severity,
            advice=advice or usual.advice,
            ranks=tuple(ranks),
            hosts=tuple(hosts),
            evidence=evidence,
            subjects=(),
            hang=hang,
        )

    def about(self, subject: str) -> "Finding":
        """The same finding, with the name of a case or a variant in front."""
        subjects = (subject, *(self.subjects or ()))
        return replace(self, message=f"{subject}: {self.message}", subjects=subjects)

    def without_subjects(self) -> "Finding":
        """Undoes `about`."""
        length = sum(len(f"{subject}: ") for subject in self.subjects or ())
        return replace(self, message=self.message[length:], subjects=())


def first_error(findings: Iterable[Finding]) -> str | None:
    """The message of the first finding that is an error."""
    return next((finding.message for finding in findings if finding.severity == "error"), None)


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Sorts by severity, and otherwise keeps the order."""
    return sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))


def name_culprits(ranks: Iterable[int], hosts: Iterable[str]) -> str:
    """`rank 2 on n1`, or as much of that as is known."""
    numbers = list(ranks)
    return " on ".join(filter(None, (name_ranks(numbers) if numbers else "", first_few(hosts))))
