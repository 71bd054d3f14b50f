"""What a CTest test's properties say of its environment and of when it has passed."""

import re
import shutil
from collections.abc import Mapping

from ringcheck.formats.ctest import CtestProperties, cmake_regex
from ringcheck.formats.listings import ListingError
from ringcheck.model.launch.command import describe_exit
from ringcheck.model.run.cases import FAILING, Status
from ringcheck.suites.following.watch import Watch
from ringcheck.suites.frameworks.base import Follower
from ringcheck.suites.frameworks.inner.gtest import ReportPlace
from ringcheck.suites.frameworks.inner.tests import InnerTests
from ringcheck.suites.wrapper import from_shell_status

# Runs a fixture's set-up and then stays, since a server that it started would end with it.
LINGER = ("/bin/sh", "-c", '"$@"; echo "[ringcheck] set-up status $?"; exec sleep 2147483647', "sh")

_WINDOW_BYTES = 8 << 20  # of output, searched at once
_OVERLAP_BYTES = 1 << 20
_SEPARATORS = {"string": "", "path_list": ":", "cmake_list": ";"}


def environment_changes(
    properties: CtestProperties, inherited: Mapping[str, str]
) -> dict[str, str | None]:
    assigned: dict[str, str | None] = {}
    for assignment in filter(None, properties.environment):
        name, equals, value = assignment.partition("=")
        assigned[name] = value if equals else None
    modified: dict[str, str | None] = {}
    for modification in properties.environment_modification:
        name, _, rest = modification.partition("=")
        operation, _, value = rest.partition(":")
        kind, _, side = operation.rpartition("_")
        if operation == "reset":
            modified.pop(name, None)
        elif operation in ("set", "unset"):
            modified[name] = value if operation == "set" else None
        elif kind in _SEPARATORS and side in ("append", "prepend"):
            old = modified.get(name, assigned.get(name, inherited.get(name)))
            parts = (old, value) if side == "append" else (value, old)
            modified[name] = _SEPARATORS[kind].join(filter(None, parts))
        else:
            raise ListingError(f"ENVIRONMENT_MODIFICATION has an unknown operation: {operation}")
    return assigned | modified


class PassRules:
    def __init__(self, properties: CtestProperties) -> None:
        self.properties = properties
        texts = (
            *properties.pass_regular_expression,
            *properties.fail_regular_expression,
            *properties.skip_regular_expression,
        )
        self.patterns = {text: cmake_regex(text) for text in texts}

    def judge(self, status: int, found: set[str], inner: InnerTests) -> tuple[Status, str | None]:
        """Returns the status and its reason. `found` has the patterns that the output matched."""
        verdict, reason = self._as_ctest_would(status, found)
        passing = found.intersection(self.properties.pass_regular_expression)
        expects_failure = self.properties.will_fail or any("FAIL" in p.upper() for p in passing)
        failure = None if expects_failure else inner.failure()
        if verdict in FAILING:
            return verdict, f"{reason}: {failure}" if failure else reason
        # A program may well give up at once, and say that it skips.
        if failure and (inner.any_failed or verdict == "passed"):
            return "failed" if inner.any_failed else "crashed", failure
        is_plain_pass = verdict == "passed" and not expects_failure
        return (inner.objection() if is_plain_pass else None) or (verdict, reason)

    def _as_ctest_would(self, status: int, found: set[str]) -> tuple[Status, str | None]:
        rules = self.properties
        if status < 0:
            return "crashed", f"the process {describe_exit(status)}"
        if status == rules.skip_return_code:
            return "skipped", f"exited with SKIP_RETURN_CODE {status}"
        if skips := found.intersection(rules.skip_regular_expression):
            return "skipped", f"the output matches {min(skips)!r}"
        failure = None
        if forbidden := found.intersection(rules.fail_regular_expression):
            failure = f"the output matches {min(forbidden)!r}"
        elif rules.pass_regular_expression:
            if found.isdisjoint(rules.pass_regular_expression):
                failure = (
                    f"the output lacks {' or '.join(map(repr, rules.pass_regular_expression))}"
                )
        elif status:
            failure = describe_exit(status)
        if rules.will_fail:
            failure = None if failure else "it succeeded, but has WILL_FAIL"
        return "failed" if failure else "passed", failure


class RulesFollower(Follower):
    marks = re.compile(rb"\[ringcheck\] set-up status (\d+)\n")  # of LINGER

    def __init__(self, watch: Watch, rules: PassRules, reports: ReportPlace) -> None:
        super().__init__(watch)
        self._reports, self._inner = reports, InnerTests(reports)
        self._rules = rules
        self._window = bytearray()
        self._start = 0  # 1 once the window has moved, which keeps `^` from matching
        self._found: set[str] = set()
        if not rules.properties.fixtures_setup:
            self.feed = self.take_text
        watch.start(*watch.results.tests)

    def close(self, status: int | None) -> None:
        super().close(status)
        self.watch.inner_test = self._inner.running
        if status is not None and self.watch.running:
            self._end(status)

    def release(self) -> None:
        if self._reports.is_ours:
            shutil.rmtree(self._reports.path, ignore_errors=True)

    def take_mark(self, mark: re.Match[bytes]) -> None:
        self._end(from_shell_status(int(mark[1])))

    def take_text(self, text: bytes) -> None:
        self.watch.output.add(text)
        self._inner.feed(text)
        if self._rules.patterns:
            self._window += text
            if len(self._window) > _WINDOW_BYTES:
                self._search(more_follows=True)
                del self._window[:-_OVERLAP_BYTES]
                self._start = 1

    def _search(self, *, more_follows: bool) -> None:
        for text, pattern in self._rules.patterns.items():
            match = pattern.search(self._window, self._start)
            wants_end = more_follows and text.endswith("$")
            if match and not (wants_end and match.end() == len(self._window)):
                self._found.add(text)

    def _end(self, status: int) -> None:
        self._search(more_follows=False)
        self._inner.close()
        self.watch.finished = True
        self.watch.end(*self._rules.judge(status, self._found, self._inner))
