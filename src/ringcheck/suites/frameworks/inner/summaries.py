"""Reads Catch2, pytest and unittest, which name their failures and then count their tests."""

import re
from collections import Counter, deque

from ringcheck.model.units import counted
from ringcheck.suites.frameworks.inner.reader import Reader, Seen

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_COUNT = re.compile(r"(\d+) ([a-z]+(?: as expected)?)")


def _plain(text: bytes) -> str:
    return _COLOUR.sub("", text.decode(errors="replace"))


def _line_of(mark: re.Match[bytes]) -> str:
    near = mark.string[max(mark.start() - 500, 0) : mark.start()].rpartition(b"\n")[2]
    return _plain(near + mark[0])


def _counts(summary: str) -> Counter[str]:
    return Counter({word: int(number) for number, word in _COUNT.findall(summary)})


class _SummaryReader(Reader):
    def __init__(self, seen: Seen) -> None:
        super().__init__(seen)
        self.suspects: dict[str, None] = {}  # they have failed only if a summary says so

    def sum_up(self, framework: str, *, failed: int, passed: int, skipped: int) -> None:
        if failed:
            self.seen.failed |= self.suspects or {counted(failed, "test"): None}
        elif passed:
            self.seen.passed = True
        elif skipped:
            self.seen.why_skipped = f"its {counted(skipped, 'test')} skipped, and none passed"
        else:
            self.seen.why_empty = f"{framework} ran no test; check the names that it is given"
        self.suspects = {}


class Catch2Reader(_SummaryReader):
    """A failure's heading is a rule, the test's name, a rule, its place and a line of dots."""

    marks = re.compile(
        rb"-{79}\n|\.{79}\n|FAILED:|No tests ran(?:\x1b\[0m)?\n|All tests passed"
        rb"|test cases: +(?=\x1b|\d)[^\n]*\n"
    )
    hints = (b"-----\n", b".....\n", b"FAILED:", b"No tests", b"All tests", b"test cases:")

    def __init__(self, seen: Seen) -> None:
        super().__init__(seen)
        self._below_rules: deque[bytes] = deque(maxlen=2)
        self._name = ""

    def take_text(self, text: bytes) -> None:
        if self._below_rules and not self._below_rules[-1]:
            self._below_rules[-1] = text[:500].partition(b"\n")[0]

    def take_mark(self, mark: re.Match[bytes]) -> None:
        text = _plain(mark[0])
        if text.startswith("-"):
            self._below_rules.append(b"")
        elif text.startswith("."):
            self._name = _plain(self._below_rules[0]).strip() if self._below_rules else ""
        elif text == "FAILED:":
            self.suspects |= {self._name: None} if self._name else {}
        elif text.startswith("All"):
            self.sum_up("Catch2", failed=0, passed=1, skipped=0)
        elif (counts := _counts(text)) or text.startswith("No"):
            passed = counts["passed"] + counts["failed as expected"]
            self.sum_up("Catch2", failed=counts["failed"], passed=passed, skipped=counts["skipped"])


class PytestReader(_SummaryReader):
    marks = re.compile(rb"(?: in \d+\.\d+s|\.py\b)[^\n]{0,1000}\n")
    hints = (b" in ", b".py")
    _NAMED = re.compile(r"(?:FAILED|ERROR) (\S+\.py\S*)")
    _SUMMARY = re.compile(
        r"(?:=+ )?(no tests ran|(?:\d+ [a-z ]+, )*\d+ "
        r"(?:failed|passed|skipped|deselected|xfailed|xpassed|warnings?|errors?|rerun)) in \d"
    )

    def take_mark(self, mark: re.Match[bytes]) -> None:
        line = _line_of(mark)
        if named := self._NAMED.match(line):
            self.suspects[named[1]] = None
        elif summary := self._SUMMARY.match(line):
            counts = _counts(summary[1])
            self.sum_up(
                "pytest",
                failed=counts["failed"] + counts["error"] + counts["errors"],
                passed=counts["passed"] + counts["xpassed"],
                skipped=counts["skipped"] + counts["xfailed"],
            )


class UnittestReader(_SummaryReader):
    marks = re.compile(
        rb"(?:FAIL|ERROR): (?P<name>\w+ \([\w.]+\))|Ran (?P<total>\d+) tests? in [\d.]+s\n"
        rb"|(?:OK|FAILED|NO TESTS RAN)(?: \((?P<counts>[a-z =\d,]+)\))?\n"
    )
    hints = (b"FAIL", b"ERROR: ", b"Ran ", b"OK\n", b"OK (", b"NO TESTS")
    _total: int | None = None  # from the line before the verdict

    def take_mark(self, mark: re.Match[bytes]) -> None:
        if mark["name"]:
            self.suspects[mark["name"].decode()] = None
        elif mark["total"]:
            self._total = int(mark["total"])
        elif self._total is not None:
            pairs = re.findall(rb"(\w[a-z ]*)=(\d+)", mark["counts"] or b"")
            counts = Counter({word.decode(): int(number) for word, number in pairs})
            skipped = counts["skipped"] + counts["expected failures"]
            failed = counts["failures"] + counts["errors"]
            # A class that skips in its set-up counts as a skip, but not as a test.
            passed = max(self._total - skipped, 0)
            self.sum_up("unittest", failed=failed, passed=passed, skipped=skipped)
            self._total = None
