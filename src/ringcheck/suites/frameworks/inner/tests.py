"""Adds up what the readers of all frameworks find in the output of one CTest test."""

from ringcheck.model.run.cases import Status
from ringcheck.model.units import first_few
from ringcheck.suites.frameworks.inner.gtest import GtestReader, ReportPlace
from ringcheck.suites.frameworks.inner.reader import Seen
from ringcheck.suites.frameworks.inner.summaries import Catch2Reader, PytestReader, UnittestReader

_MAX_NAMED = 10


class InnerTests:
    def __init__(self, reports: ReportPlace) -> None:
        self._seen = seen = Seen()
        self._reports, self._gtest = reports, GtestReader(seen)
        self._readers = (self._gtest, Catch2Reader(seen), PytestReader(seen), UnittestReader(seen))

    @property
    def running(self) -> str | None:
        return self._gtest.running

    @property
    def any_failed(self) -> bool:
        return bool(self._seen.failed)

    def feed(self, text: bytes) -> None:
        for reader in self._readers:
            reader.feed(text)

    def close(self) -> None:
        self._gtest.close(self._reports)

    def failure(self) -> str | None:
        """Returns the names of the tests that failed, or of the one that never ended."""
        parts = [f"{first_few(self._seen.failed, _MAX_NAMED)} failed"] if self.any_failed else []
        if self._gtest.unfinished:
            parts.append(f"it ended in {self.running or 'set-up or tear-down'}")
        return "; ".join(parts) or None

    def objection(self) -> tuple[Status, str] | None:
        """Returns the status and the reason where no failure was seen, but no pass either."""
        seen = self._seen
        if seen.why_empty:
            return "failed", seen.why_empty
        return ("skipped", seen.why_skipped) if seen.why_skipped and not seen.passed else None
