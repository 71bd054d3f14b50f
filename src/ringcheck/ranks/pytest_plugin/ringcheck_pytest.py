"""Lists tests for ringcheck, or runs a batch of them and reports each as it starts and ends.

It runs in the user's Python, 3.8 or later, and needs only pytest. Its folder goes on PYTHONPATH,
so only the plugin may live there. `suites/frameworks/pytest.py` reads what it writes.

PYTEST_DONT_REWRITE: it has no assertions, and every process would rewrite it anew.
"""

from __future__ import annotations

import faulthandler
import gc
import json
import os
import re
import signal
import sys
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from ringcheck.ranks.pytest_plugin.ringcheck_rank import Rank
else:
    from ringcheck_rank import Rank

_MAX_REASON_LENGTH = 500
_MAX_OUTPUT_LENGTH = 32_000
_WORST_FIRST = ("failed", "skipped", "known_failure", "unexpected_pass", "passed")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--ringcheck-list", help="write the tests to this file, and run none")
    parser.addoption("--ringcheck-batch", help="run the tests that this file names")


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, None, None]:
    if hasattr(config.option, "numprocesses"):  # ringcheck's workers replace those of xdist
        config.option.numprocesses, config.option.dist, config.option.tx = 0, "no", []
    if config.option.ringcheck_list:
        config.pluginmanager.register(_Lister(Path(config.option.ringcheck_list)))
    elif config.option.ringcheck_batch:
        ids = json.loads(Path(config.option.ringcheck_batch).read_text())
        config.pluginmanager.register(_Batch(ids))
    yield


class _Reporter:
    def __init__(self) -> None:
        self._out = os.fdopen(os.dup(1), "wb")  # out of reach of capfd
        self._pid = os.getpid()
        gate = os.environ.pop("RINGCHECK_GATE", None)
        self._rank = Rank(int(gate)) if gate else None
        faulthandler.register(signal.SIGTERM, self._out, chain=True)  # shows where a test hangs
        if self._rank:
            self._mark(event="ready")

    def pytest_sessionfinish(self) -> None:
        self._mark(event="finished")

    def _mark(self, *, waits: bool = False, **news: object) -> None:
        """With `waits`, a rank goes on only when all have come this far."""
        if os.getpid() != self._pid:  # a test's fork that returns speaks for nobody
            return
        if self._rank and (world := self._rank.news_of_world()):
            news["world"] = world
        if self._rank and waits:
            news["waits"] = True
        self._write(f"[ringcheck] {json.dumps(news)}\n")
        if self._rank and waits:
            self._rank.wait()

    def _write(self, text: str) -> None:
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):  # a test may have closed or replaced it
                stream.flush()
        self._out.write(text.encode(errors="backslashreplace"))
        self._out.flush()


class _Lister(_Reporter):
    def __init__(self, path: Path) -> None:
        super().__init__()
        gc.disable()  # collections would take a third of the time that importing PyTorch does
        self._omitted = json.loads(path.with_suffix(".omit").read_text())
        self._path = path
        self._tests: list[dict[str, Any]] = []
        self._files: dict[str, str] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> pytest.CollectReport | None:
        omitted = (_text(collector.nodeid) or ".") in self._omitted
        return _collect_nothing(collector) if omitted else None

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.File):
            # Before pytest 7 it had only `fspath`.
            path = getattr(collector, "path" if hasattr(collector, "path") else "fspath")
            self._files[_text(collector.nodeid)] = _text(str(path))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            output = _text(report.longreprtext[-_MAX_OUTPUT_LENGTH:]) if report.failed else None
            id = _text(report.nodeid) or "."
            self._tests.append({"id": id, "output": output, **_result(report)})
            if self._rank:  # at once: the others may wait for it in this file
                self._mark(event="uncollected", **self._tests[-1])

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self._tests += [{"id": _text(item.nodeid)} for item in session.items]
        self._path.write_text(json.dumps([self._tests, self._files]))
        gc.freeze()  # every batch waits for this exit, which is mostly garbage collection
        return True

    def pytest_sessionfinish(self) -> None:
        if self._rank:
            super().pytest_sessionfinish()


class _Batch(_Reporter):
    def __init__(self, ids: list[str]) -> None:
        super().__init__()
        self._places = {id: place for place, id in enumerate(ids)}
        self._files = {id.partition("::")[0] for id in ids}
        self._reports: list[pytest.TestReport] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> pytest.CollectReport | None:
        """Files that hold none of the batch are not imported."""
        is_file = isinstance(collector, pytest.File) and not isinstance(collector, pytest.Package)
        omitted = is_file and _text(collector.nodeid) not in self._files
        return _collect_nothing(collector) if omitted else None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._write(report.longreprtext + "\n")
            self._mark(event="uncollected", id=_text(report.nodeid), **_result(report))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """After every plugin that reorders."""
        items = [item for item in session.items if _text(item.nodeid) in self._places]
        session.items[:] = sorted(items, key=lambda item: self._places[_text(item.nodeid)])
        session.testsfailed = 0  # a class that fails to collect was reported when it was listed
        if self._rank:
            for id in self._places.keys() - {_text(item.nodeid) for item in items}:
                self._mark(event="missing", id=id)
            self._mark(event="ready", waits=True)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_report_teststatus(self) -> Generator[None, Any, None]:
        """Keeps progress letters out of the tests' output."""
        outcome = yield
        if status := outcome.get_result():
            outcome.force_result((status[0], "", status[2]))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._reports = []
        self._mark(event="start", id=_text(nodeid))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)
        if report.failed:  # at once: tear-down may hang
            sections = (f"--- {title} ---\n{text}\n" for title, text in report.sections)
            self._write("".join([report.longreprtext, "\n", *sections]))
        if self._rank and not report.passed and _decides(report):
            self._mark(event="foreseen", **_result(report))

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        results = [_result(report) for report in self._reports if _decides(report)]
        no_result = {"status": "not_run", "reason": "pytest did not call it"}
        worst = min(results, key=lambda r: _WORST_FIRST.index(r["status"]), default=no_result)
        seconds = sum(report.duration for report in self._reports if not _is_subtest(report))
        self._mark(event="end", id=_text(nodeid), seconds=round(seconds, 4), waits=True, **worst)


def _collect_nothing(collector: pytest.Collector) -> pytest.CollectReport | None:
    if hasattr(pytest, "CollectReport"):
        return pytest.CollectReport(collector.nodeid, "passed", None, [])
    vars(collector)["collect"] = list  # before pytest 7, which made that class public
    return None


def _is_subtest(report: pytest.TestReport) -> bool:
    return type(report).__name__ != "TestReport"


def _decides(report: pytest.TestReport) -> bool:
    """Says whether the report bears on the result: a passed set-up or skipped subtest does not."""
    if _is_subtest(report):
        return report.failed
    return report.failed or report.skipped or (report.passed and report.when == "call")


def _result(report: pytest.CollectReport | pytest.TestReport) -> dict[str, Any]:
    if hasattr(report, "wasxfail") and not report.failed:
        status, reason = "unexpected_pass" if report.passed else "known_failure", report.wasxfail
    elif report.failed:
        crash = getattr(report.longrepr, "reprcrash", None)
        last_line = report.longreprtext.strip().rpartition("\n")[2]
        status, reason = "failed", crash.message if crash else re.sub("^E +", "", last_line)
        if report.when != "call":
            reason = f"in {report.when}: {reason}"
    elif report.skipped:
        why = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
        status, reason = "skipped", why.replace("Skipped: ", "", 1)
    else:
        status, reason = "passed", ""
    return {"status": status, "reason": _text(reason[:_MAX_REASON_LENGTH]) or None}


def _text(text: str) -> str:
    """Returns the text without lone surrogates, which JSON readers refuse."""
    return text.encode(errors="backslashreplace").decode()
