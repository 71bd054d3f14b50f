"""The diagnosis of one job, made from all its files."""

from dataclasses import dataclass

from ringcheck.model.explain.explained import ExplainedFile
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.findings import Finding


@dataclass(frozen=True)
class ExplainedJob:
    files: tuple[ExplainedFile, ...]
    findings: tuple[Finding, ...]  # of all its files; the cause first, if it failed

    @property
    def is_healthy(self) -> bool:
        """Nothing in it fails, or stands in the way of a pass."""
        denies = any(finding.code == NOTHING_TESTED for finding in self.findings)
        return not denies and all(file.verdict != "failed" for file in self.files)

    @property
    def has_hung(self) -> bool:
        return any(finding.hang for finding in self.findings)

    @property
    def cause(self) -> Finding | None:
        return next((finding for finding in self.findings if finding.severity == "error"), None)
