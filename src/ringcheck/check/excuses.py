"""The known failures of a check. An entry names an area, or one fault by its line."""

from collections.abc import Iterator, Sequence

from ringcheck.check.areas import AREAS, area_of
from ringcheck.check.describe import describe
from ringcheck.check.investigate import Diagnosis
from ringcheck.formats.profiles import KnownFailure
from ringcheck.model.run.findings import Finding
from ringcheck.suites.selection import glob


class Excuses:
    def __init__(self, entries: Sequence[KnownFailure]) -> None:
        self._entries = entries
        self._names = set(AREAS)  # and the lines of the faults so far

    def reason_for(self, *names: str) -> str | None:
        self._names.update(names)
        current = (entry for entry in self._entries if not entry.has_expired)
        return next((e.reason for e in current if any(map(glob(e.test).match, names))), None)

    def cover(self, diagnosis: Diagnosis) -> bool:
        area = area_of(diagnosis.program, is_leak=diagnosis.failure.is_leak)
        return self.reason_for(area, describe(diagnosis)) is not None

    def findings(self) -> Iterator[Finding]:
        """Yields a warning for each entry that has expired, or that has matched nothing."""
        for entry in self._entries:
            if entry.has_expired:
                yield entry.expiry_finding()
            elif not any(map(glob(entry.test).match, self._names)):
                message = (
                    f"the known failure {entry.test} matches no area, and no fault that showed"
                )
                yield Finding.of("known_failure_unmatched", message)
