"""Reads gtest's output, and its report where the output has gone elsewhere."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ringcheck.formats.gtest import read_gtest_report
from ringcheck.formats.listings import ListingError
from ringcheck.model.errors import UsageError
from ringcheck.model.run.cases import FAILING, Status
from ringcheck.model.units import counted
from ringcheck.suites.frameworks.inner.reader import OUTSIDE_TESTS, Reader, Seen

_COUNT = re.compile(r"(\d+) tests?\b")
_NAME = re.compile(r"[^\s,:]+")
_CLOCK_TICK = 0.01  # by which a file's time may lag


@dataclass(frozen=True)
class ReportPlace:
    """Where a gtest program would write its report."""

    path: Path
    is_folder: bool
    is_ours: bool  # another folder may hold the reports of other tests
    since: float = field(default_factory=time.time)

    def newest_first(self) -> Iterator[dict[str, Status]]:
        with suppress(OSError):
            files = list(self.path.iterdir()) if self.is_folder else [self.path]
            for changed, file in sorted(((f.stat().st_mtime, f) for f in files), reverse=True):
                if changed >= self.since - _CLOCK_TICK:
                    with suppress(ListingError, UsageError):  # the program died as it wrote
                        yield _read_report(file.read_bytes())


def _read_report(data: bytes) -> dict[str, Status]:
    if not data.startswith(b"<"):
        return {
            id if result.name else OUTSIDE_TESTS: result.status
            for id, result in read_gtest_report(data).items()
        }
    from ringcheck.formats.junit import read_junit  # slow to import
    from ringcheck.formats.xml_tree import parse_xml

    root, damage = parse_xml(data.decode(errors="replace"))
    if root is None or damage:
        raise ListingError("the report is damaged")
    return {each.case.id or OUTSIDE_TESTS: each.case.status for each in read_junit(root).cases}


class GtestReader(Reader):
    marks = re.compile(
        rb"\[(?P<kind> RUN      |       OK |  FAILED  |  SKIPPED |  PASSED  |={10})\] "
        rb"(?:\x1b\[m)?(?P<text>[^\r\n]*)\r?\n"
        rb"|Global test environment (?P<set_up>set-up)"
        rb"|: (?P<skip>Skipped)\r?\n"
        rb"|YOU HAVE \d+ (?P<disabled>DISABLED) TEST"
        rb"|Note: This is test (?P<shard>shard)"
        rb"|This program contains tests written using (?P<usage>Google Test)"
    )
    hints = (
        b"[ ",
        b"[==",
        b"Global test",
        b": Skipped",
        b"YOU HAVE",
        b"test shard",
        b"Google Test",
    )

    def __init__(self, seen: Seen) -> None:
        super().__init__(seen)
        self.running: str | None = None
        self.unfinished = False  # no summary has followed the last start
        self._signs: set[str] = set()  # the named groups of `marks`, and "run"
        self._passed = self._skipped = 0
        self._had_empty_run = False

    def take_mark(self, mark: re.Match[bytes]) -> None:
        if not mark["kind"]:
            self._signs.add(mark.lastgroup or "")
            return
        kind, text = mark["kind"].strip().decode(), mark["text"].decode(errors="replace")
        count, name = _COUNT.match(text), _NAME.match(text)
        if kind.startswith("="):
            self.unfinished = self.running is not None or not count
            self._had_empty_run |= text.startswith("0 tests") and self.running is None
        elif count and self.running is None:
            self._take_count(kind, int(count[1]))
        elif name and not count:
            self._take_test(kind, name[0])

    def close(self, place: ReportPlace) -> None:
        """Adds what is known only once all output is in."""
        if self.unfinished or not (self._passed or self._skipped):
            self._take_report(place)
        seen, signs = self.seen, self._signs
        is_excused = not signs.isdisjoint(("disabled", "shard"))
        if "usage" in signs:
            seen.why_empty = "gtest printed its usage and ran no test; check the flags"
        elif self._had_empty_run and not is_excused:
            seen.why_empty = "gtest ran no test; check the filter"
        # After a skip in its global set-up, gtest starts no test and calls all passed.
        elif self._passed and not self._skipped and self._started_no_test():
            seen.why_skipped = "its global set-up skipped"
        elif self._passed:
            seen.passed = True
        elif self._had_empty_run:
            seen.why_skipped = "its tests are disabled, or in other shards"
        elif self._skipped:
            seen.why_skipped = f"its {counted(self._skipped, 'test')} skipped, and none passed"

    def _started_no_test(self) -> bool:
        """With --gtest_brief there is no start to see, and only the skip's message tells."""
        return "run" not in self._signs and not self._signs.isdisjoint(("set_up", "skip"))

    def _take_count(self, kind: str, count: int) -> None:
        if kind == "PASSED":
            self._passed += count
        elif kind == "SKIPPED":
            self._skipped += count
        elif kind == "FAILED" and not count:
            self.seen.failed[OUTSIDE_TESTS] = None

    def _take_test(self, kind: str, name: str) -> None:
        """Other tests' marks within a test are a child's, whose failure may be expected."""
        if kind == "RUN":
            self._signs.add("run")
            self.running, self.unfinished = self.running or name, True
        elif self.running in (name, None):
            if kind == "FAILED":
                self.seen.failed[name] = None
            elif self.running is None and kind == "OK":  # the result before it was its child's
                self.seen.failed.pop(name, None)
            self.running = None

    def _take_report(self, place: ReportPlace) -> None:
        may_be_another_s = place.is_folder and not place.is_ours
        if may_be_another_s and self.running is None:
            return
        for statuses in place.newest_first():
            if self.running in statuses or self.running is None:
                self.running, self.unfinished = None, False
                self._signs.add("run")  # the report knows which tests began
                self._had_empty_run |= not statuses
                self._passed += sum(status == "passed" for status in statuses.values())
                self._skipped += sum(status == "skipped" for status in statuses.values())
                self.seen.failed |= {id: None for id, end in statuses.items() if end in FAILING}
                return
