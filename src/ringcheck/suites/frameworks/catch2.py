"""Catch2, versions 2 and 3."""

import html
import re
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from ringcheck.formats.catch2 import (
    read_attributes,
    read_catch2_listing,
    read_catch2_names,
    read_catch2_version,
    read_test_report,
)
from ringcheck.formats.listings import ListingError
from ringcheck.model.launch.command import Command
from ringcheck.model.run.cases import FAILING, Status
from ringcheck.process.clock import awake_time, seconds_suspended
from ringcheck.suites.following.watch import Watch
from ringcheck.suites.frameworks.base import Ask, Follower, Framework
from ringcheck.suites.selection import glob
from ringcheck.suites.suite import Suite, Test
from ringcheck.suites.waiting import all_of

_EXCLUDE_PREFIX = "exclude:"
_COPY = "report.xml"
_DECLARED = ("--order", "decl")


class Catch2(Framework):
    letter = "C"

    _names: Sequence[str] = ()  # all that were seen, selected or not
    _version = 0

    async def list_tests(self, ask: Ask) -> list[Test]:
        identity = await ask(lambda _: self._command("--libidentify"), any_status=True)
        noise = identity.output.decode(errors="replace")
        version = self._version = read_catch2_version(noise)

        async def names(*spec: str) -> list[str]:
            if version < 3:  # its exit status is the number of tests
                listing = self._command("--list-test-names-only", *_DECLARED, *spec)
                answer = await ask(lambda _: listing, any_status=True)
                return read_catch2_names(answer.output.decode(errors="replace"), noise)
            flags = ("--list-tests", "--reporter", "xml", *_DECLARED, *spec, "--out")
            answer = await ask(lambda folder: self._command(*flags, str(folder / "tests.xml")))
            try:
                return read_catch2_listing(
                    (answer.folder / "tests.xml").read_text("utf-8", "replace")
                )
            except FileNotFoundError:
                raise ListingError("it wrote no list of tests") from None

        # Each selector is asked for alone: together, Catch2 would intersect them.
        include, exclude = self.suite.include, self.suite.exclude
        lists = await all_of([names(), *map(names, (*include, *exclude))])
        included, excluded = lists[1 : len(include) + 1], lists[len(include) + 1 :]
        for selector, found in zip(include, included, strict=True):
            if not found:
                raise self.matched_nothing(selector)
        self._names = sorted(set().union(*lists))
        chosen = set().union(*(included or lists[:1])).difference(*excluded)
        declared = dict.fromkeys(name for names in lists for name in names)  # hidden ones last
        order = declared if self.suite.order == "declared" else self._names
        return [Test(name) for name in order if name in chosen]

    def command(self, ids: Sequence[str], seed: int, folder: Path) -> Command:
        names = folder / "names"
        names.write_text("".join(self._spec(id) + "\n" for id in ids), encoding="utf-8")
        # Version 2 has one reporter at most, and no path of a reporter can hold "::".
        can_copy = self._version >= 3 and "::" not in str(folder)
        return self._command(
            *("--input-file", str(names), "--reporter", "xml", "--durations", "yes"),
            *(("--reporter", f"xml::out={folder / _COPY}") if can_copy else ()),
            *self._order_flags(seed),
        )

    def follow(self, watch: Watch, folder: Path) -> Follower:
        return _FollowerWithCopy(watch, folder / _COPY, self.suite)

    def rerun(self, id: str) -> Command:
        return self._command(self._spec(id))

    def rerun_together(self, ids: Sequence[str], seed: int) -> Command:
        return self._command(",".join(map(self._spec, ids)), *self._order_flags(seed))

    def exits_with(self, status: int, ends: Collection[Status]) -> bool:
        if not FAILING.isdisjoint(ends):  # version 2 counts the failed assertions
            return status >= 0
        return status == 0 or (status == 4 and {*ends} == {"skipped"})

    def _order_flags(self, seed: int) -> tuple[str, ...]:
        order = _DECLARED if self.suite.order == "declared" else ("--order", "rand")
        return *order, "--rng-seed", str(seed % 2**32)

    def _command(self, *flags: str) -> Command:
        return Command((str(self.suite.path), *self.suite.args, *flags), cwd=self.suite.cwd)

    def _spec(self, name: str) -> str:
        """Selects this test, and as few others as Catch2 allows: it always ignores case."""
        pattern = _pattern(name)
        if not (pattern.startswith("*") or pattern.endswith("*")):
            return _quote(pattern)
        others = (
            _pattern(other)
            for other in self._names
            if _selects(pattern, other) and not _selects(_pattern(other), name)
        )
        return " ~".join(map(_quote, (pattern, *others)))


def _pattern(name: str) -> str:
    """Returns a pattern for the name. Only a wildcard keeps a leading `exclude:` from negating."""
    return "*" + name[1:] if name.startswith(_EXCLUDE_PREFIX) else name


def _selects(pattern: str, name: str) -> bool:
    return bool(glob(pattern.lower()).match(name.lower()))


def _quote(pattern: str) -> str:
    return '"' + re.sub(r'[\\",]', r"\\\g<0>", pattern) + '"'


class _Follower(Follower):
    marks = re.compile(
        rb'<(?:TestCase name="([^"\n]*)"(?: [\w-]+="[^"\n]*")*>|OverallResult ([^>\n]*)>'
        rb"|/(TestCase|Catch|Catch2TestRun)>)"
    )

    def __init__(self, watch: Watch) -> None:
        super().__init__(watch)
        self._result: dict[str, str] = {}
        watch.output.render = lambda xml: read_test_report(xml)[0]

    def take_mark(self, mark: re.Match[bytes]) -> None:
        watch = self.watch
        name, result, closed = mark.groups()
        if name is not None and watch.running is None:
            self._result = {}
            watch.start(html.unescape(name.decode(errors="replace")))
        elif result is not None:
            self._result = read_attributes(result.decode(errors="replace"))
        elif closed == b"TestCase" and self._result:
            self._end_test()
        elif closed and watch.running is None:
            watch.finished = True
        else:
            watch.output.add(mark[0])

    def _end_test(self) -> None:
        watch, result = self.watch, self._result
        seconds = float(result["durationInSeconds"]) if "durationInSeconds" in result else None
        xml = watch.output.raw()
        if "<FatalErrorCondition" in xml:
            fatal = xml[xml.index("<FatalErrorCondition") :]
            watch.end("crashed", read_test_report(fatal)[1].get("fault"), seconds)
        elif result.get("success") != "true":
            watch.end("failed", read_test_report(xml)[1].get("fault"), seconds)
        elif result.get("skips", "0") != "0":
            watch.end("skipped", read_test_report(xml)[1].get("Skip") or None, seconds)
        else:
            watch.end("passed", seconds=seconds)


class _FollowerWithCopy(_Follower):
    """Turns to a copy of the report where the output has stopped, as when a test redirects it."""

    def __init__(self, watch: Watch, copy: Path, suite: Suite) -> None:
        super().__init__(watch)
        self._copy, self._bytes_read = copy, 0
        self._suspended_before = seconds_suspended()
        self._of_copy = _Follower(Watch(suite, watch.results.tests.values(), watch.results.settle))

    def close(self, status: int | None) -> None:
        super().close(status)
        watch = self.watch
        if not watch.stopped and (watch.results.unsettled() or not watch.finished):
            self.catch_up()

    def catch_up(self) -> None:
        watch, ahead = self.watch, self._of_copy.watch
        with suppress(OSError), self._copy.open("rb") as file:
            file.seek(self._bytes_read)
            while chunk := file.read(1 << 20):
                self._of_copy.feed(chunk)
            self._bytes_read = file.tell()
            if watch.running != ahead.running and ahead.clock.first_start:
                suspended = seconds_suspended() - self._suspended_before
                silent_for = max(time.time() - self._copy.stat().st_mtime - suspended, 0)
                watch.catch_up(ahead.running, awake_time() - silent_for)
            watch.finished |= ahead.finished

    def release(self) -> None:
        self._copy.unlink(missing_ok=True)
