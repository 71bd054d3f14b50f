"""GoogleTest."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ringcheck.formats.gtest import GtestResult, read_gtest_report
from ringcheck.formats.listings import ListingError
from ringcheck.model.launch.command import Command
from ringcheck.model.run.cases import Status
from ringcheck.suites.following.watch import Watch
from ringcheck.suites.frameworks.base import Ask, Follower, Framework
from ringcheck.suites.frameworks.gtest_stream import Stream, can_stream
from ringcheck.suites.suite import Outcome, Test

_MAX_SEED = 99_999  # gtest folds larger ones
_REPORT, _FLAGS = "report.json", "flags"
# Inherited, these would drop tests, repeat them or hide their results.
_STEERING = (
    *("GTEST_SHARD_INDEX", "GTEST_TOTAL_SHARDS", "GTEST_FILTER", "GTEST_FLAGFILE"),
    *("GTEST_REPEAT", "GTEST_BRIEF", "GTEST_FAIL_FAST", "GTEST_LIST_TESTS"),
    *("TESTBRIDGE_TEST_ONLY", "TESTBRIDGE_TEST_RUNNER_FAIL_FAST"),
)
_DISABLED = re.compile(r"(^|[./])DISABLED_")
_OFF = Outcome("skipped", "disabled")
_RESULT = re.compile(r"(.+?)(?:, where .*)? \((\d+) ms\)")
_SUITE_BANNER = re.compile(r"\d+ tests? from (.+?)(?:, where .*)?(?<!total\))")
_MESSAGE = r": {}\n((?:(?!\[ ).+\n?){{0,8}})"
_FAILURE = re.compile(r"([^\s:/]{1,200}:\d+|unknown file)" + _MESSAGE.format("Failure"))
_SKIP = re.compile(_MESSAGE.format("Skipped"))
_AROUND_SUITE = "SetUpTestSuite or TearDownTestSuite"
_VERDICT = re.compile(rb":\d+: (Failure|Skipped)\n|unknown file: Failure\n")
_STATUSES: dict[bytes, Status] = {b"OK": "passed", b"FAILED": "failed", b"SKIPPED": "skipped"}


class Gtest(Framework):
    letter = "G"
    runs_on_ranks = True
    shares_listing = True
    hold_after = r"\[(       OK |  FAILED  |  SKIPPED )\] .* \(\d+ ms\)\n"

    _enabled_count = 0

    async def list_tests(self, ask: Ask) -> list[Test]:
        answer = await ask(lambda folder: self._command("--gtest_list_tests", _report_flag(folder)))
        try:
            ids = read_gtest_report((answer.folder / _REPORT).read_bytes())
        except FileNotFoundError:
            raise ListingError("it wrote no list of tests, as gtest 1.8.1 or later would") from None
        run_disabled = "--gtest_also_run_disabled_tests" in self.suite.args
        disabled = None if run_disabled else _OFF
        return [Test(id, disabled if _DISABLED.search(id) else None) for id in ids]

    def choose(self, listed: list[Test]) -> list[Test]:
        self._enabled_count = sum(test.outcome != _OFF for test in listed)
        exclude = (pattern for item in self.suite.exclude for pattern in item.split(":"))
        return self.select_by_globs(listed, self.suite.include, exclude)

    def command(self, ids: Sequence[str], seed: int, folder: Path) -> Command:
        flags = folder / _FLAGS  # a long filter does not fit on a command line
        # A program may act on its filter, so a whole suite runs as it would by hand, with none.
        is_whole = len(ids) == self._enabled_count
        flags.write_text("" if is_whole else _filter_flag(ids) + "\n", encoding="utf-8")
        return self._command(
            f"--gtest_flagfile={flags}",
            *self._order_flags(seed),
            *("--gtest_color=no", "--gtest_print_time=1", _report_flag(folder)),
        )

    def follow(self, watch: Watch, folder: Path) -> Follower:
        on_ranks = self.suite.team is not None
        is_direct = not (on_ranks or self.suite.wrapper)  # a wrapper may enter a container
        stream = Stream(folder / _FLAGS) if is_direct and can_stream(self.suite.path) else None
        return _Follower(watch, folder / _REPORT, stream, eager=on_ranks)

    def rerun(self, id: str) -> Command:
        return self._command(_filter_flag([id]))

    def rerun_together(self, ids: Sequence[str], seed: int) -> Command:
        return self._command(_filter_flag(ids), *self._order_flags(seed))

    def group_of(self, id: str) -> str:
        return id.partition(".")[0]

    def _order_flags(self, seed: int) -> tuple[str, ...]:
        """gtest shuffles before it filters, so any of the tests keep their order for one seed."""
        if self.suite.order == "declared":
            return ("--gtest_shuffle=0",) if "GTEST_SHUFFLE" in self.suite.full_env else ()
        return "--gtest_shuffle", f"--gtest_random_seed={(seed - 1) % _MAX_SEED + 1}"

    def _command(self, *flags: str) -> Command:
        argv = (str(self.suite.path), *self.suite.args, *flags)
        return Command(argv, without_steering(), self.suite.cwd)


def without_steering() -> dict[str, str | None]:
    """Returns the changes that keep inherited variables from steering gtest."""
    return dict.fromkeys(name for name in _STEERING if name in os.environ)


def _report_flag(folder: Path) -> str:
    return f"--gtest_output=json:{folder / _REPORT}"


def _filter_flag(ids: Sequence[str]) -> str:
    """Selects these tests. A filter has no escapes, so a wildcard stands for its separators."""
    return "--gtest_filter=" + ":".join(id.replace(":", "?").replace("-", "?") for id in ids)


def _failure(output: str) -> str | None:
    first = output.find(": Failure\n")
    match = _FAILURE.search(output, max(first - 250, 0)) if first >= 0 else None
    return match and f"{match[1]}: {' '.join(match[2].split())}"[:500]


def _skip(output: str) -> str | None:
    match = _SKIP.search(output)
    return match and match[1].strip()[:500]


def _outcome(result: GtestResult) -> Outcome:
    seconds = float(result.time.removesuffix("s"))
    if failures := "\n".join(failure.get("failure", "") for failure in result.failures):
        return Outcome("failed", " ".join(failures.split())[:500], seconds, failures)
    return Outcome(result.status, seconds=seconds)


class _Follower(Follower):
    marks = re.compile(rb"\[( RUN      |       OK |  FAILED  |  SKIPPED |-{10}|={10})\] ([^\n]*)\n")

    def __init__(self, watch: Watch, report: Path, stream: Stream | None, *, eager: bool) -> None:
        """`eager` is for a process that may be ended before its summary names failed suites."""
        super().__init__(watch)
        self._results, self._eager = watch.results, eager
        self._charged_since = 0.0  # the stretch of output whose failure has been charged
        self._report, self._stream = report, stream
        self._begun: set[str | None] = {None}  # as far as the watch has been told
        self._members: dict[str, list[str]] = defaultdict(list)
        for id in self._results.tests:
            self._members[id.partition(".")[0]].append(id)
        self._in_global_set_up = False
        self._suite = ""
        # A test may isolate itself by running again in a child, which prints the same marks.
        self._children = 0
        self._unsure: tuple[Status, float] | None = None  # the result taken for a child's
        self._suite_failures: dict[str, str] = {}  # output with a failure outside the tests

    def close(self, status: int | None) -> None:
        watch = self.watch
        super().close(status)
        if self._unsure and self._report.exists():
            self._end_test(*self._unsure)
            watch.finished = True
        self.catch_up()
        # The report is the only word from programs that replace gtest's printer, or whose output
        # a test has redirected. While a test runs, only a child can have written it.
        may_have_ended = watch.running is None or (self._stream is None and status in (0, 1))
        if may_have_ended and (self._results.unsettled() or not watch.finished):
            with suppress(FileNotFoundError, ListingError):
                self._read_report()
        self._report.unlink(missing_ok=True)

    def catch_up(self) -> None:
        watch, stream = self.watch, self._stream
        if stream is None or watch.stopped:
            return
        stream.poll()
        test = stream.last_test
        ended_unseen = test is not None and test == watch.running and not stream.in_test
        if ended_unseen or test not in self._begun:
            self._begun.add(test)
            self._children, self._unsure = 0, None
            watch.prepare(self._members.get(stream.preparing or "", ()))
            watch.catch_up(test if stream.in_test else None, stream.since)

    def release(self) -> None:
        if self._stream:
            self._stream.close()

    def _read_report(self) -> None:
        results = read_gtest_report(self._report.read_bytes())
        outcomes = {id: _outcome(end) for id, end in results.items() if end.name and end.has_run}
        self.watch.finished, running = True, self.watch.running
        # The order of running is lost, so any failure may have come before a skip.
        for id in sorted(outcomes, key=lambda id: (outcomes[id].status != "failed", id != running)):
            self._results.settle(id, outcomes[id])
        if running in outcomes:
            self.watch.running = None

    def take_text(self, text: bytes) -> None:
        watch = self.watch
        watch.output.add(text)
        if watch.sync.foreseen is None and not self._children and _VERDICT.search(text):
            if failure := _failure(watch.output.text()):
                watch.foresee("failed", failure)
            else:
                watch.foresee("skipped", _skip(watch.output.text()))

    def take_mark(self, mark: re.Match[bytes]) -> None:
        watch, kind, text = self.watch, mark[1].strip(), mark[2].decode(errors="replace")
        result = _RESULT.fullmatch(text) if kind in _STATUSES else None
        begins_another = kind == b"RUN" and text != watch.running and text in self._results.tests
        if self._unsure and begins_another:
            self._end_test(*self._unsure)  # the child died, so that result was the parent's
        if result and result[1] == watch.running:
            self._take_result(mark, _STATUSES[kind], int(result[2]) / 1000)
        elif watch.running is not None:  # printed by the test, or by a gtest that it started
            self._children += kind == b"RUN" and text == watch.running
            watch.output.add(mark[0])
        elif kind == b"RUN":
            self._leave_set_up()
            self._begun.add(text)
            watch.start(text)
        elif kind == b"FAILED":
            self._take_late_failure(result[1] if result else text)
        elif kind.startswith(b"-"):
            self._leave_set_up()
            self._in_global_set_up = text.startswith("Global test environment set-up")
            banner = _SUITE_BANNER.fullmatch(text)
            self._suite = banner[1] if banner else ""
            watch.prepare(self._members.get(self._suite, ()))
        elif kind.startswith(b"="):
            watch.finished = " ran." in text

    def _take_result(self, mark: re.Match[bytes], status: Status, seconds: float) -> None:
        if self._children:
            self._children -= 1
            self._unsure = status, seconds
            self.watch.output.add(mark[0])
        else:
            self._end_test(status, seconds)

    def _end_test(self, status: Status, seconds: float) -> None:
        self._children, self._unsure = 0, None
        read_reason = {"failed": _failure, "skipped": _skip}.get(status)
        self.watch.end(
            status, read_reason(self.watch.output.text()) if read_reason else None, seconds
        )

    def _leave_set_up(self) -> None:
        """Charges a bad set-up to its tests. After a bad global one, gtest calls all passed."""
        watch, output = self.watch, self.watch.output.text()
        if self._in_global_set_up:
            self._in_global_set_up, ids = False, self._results.tests
            if failure := _failure(output):
                self._results.settle_all(ids, "failed", f"global set-up failed: {failure}", output)
            elif (why := _skip(output)) is not None:
                self._results.settle_all(ids, "skipped", f"global set-up skipped: {why}", output)
        elif ": Failure\n" in output:
            self._suite_failures.setdefault(self._suite, output)
            if self._eager and self._charged_since != watch.clock.since:
                self._charged_since = watch.clock.since
                self._take_late_failure(f"{self._suite}: {_AROUND_SUITE}")

    def _take_late_failure(self, text: str) -> None:
        suite, _, place = text.partition(": ")
        if place == _AROUND_SUITE:
            output = self._suite_failures.get(suite, "")
            reason = f"{place} failed: {_failure(output) or 'see the log'}"
            self._results.settle_all(self._members.get(suite, ()), "failed", reason, output)
        elif text in self._results.tests:  # the summary, which wins over a pass that a test printed
            output = self.watch.output.text()
            self._results.settle(text, Outcome("failed", _failure(output), output=output))
