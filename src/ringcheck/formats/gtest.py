"""Reads the JSON that gtest writes of its tests."""

import re

from msgspec import Struct

from ringcheck.formats.listings import decode_listing
from ringcheck.model.run.cases import Status


class GtestResult(Struct):
    name: str
    timestamp: str = ""
    result: str = ""
    time: str = "0s"
    failures: list[dict[str, str]] = []

    @property
    def has_run(self) -> bool:
        """gtest calls tests that never began completed too, but dates them 1970."""
        return self.timestamp > "1971"

    @property
    def status(self) -> Status:
        if self.failures:
            return "failed"
        return "passed" if self.has_run and self.result != "SKIPPED" else "skipped"


class _GtestSuite(Struct):
    name: str
    testsuite: list[GtestResult] = []


class _GtestReport(Struct):
    testsuites: list[_GtestSuite]


def read_gtest_report(data: bytes) -> dict[str, GtestResult]:
    """Reads what `--gtest_output=json` writes of a run or a listing, which no `main` can spoil."""
    # Where char is signed, gtest escapes each byte of a UTF-8 character by itself.
    data = re.sub(
        rb"\\\\|\\u00([89A-F][0-9A-F])",
        lambda match: bytes.fromhex(match[1].decode()) if match[1] else match[0],
        data,
    )
    # Version 1.12 forgets the comma before the suite that stands for failures outside the tests.
    data = data.replace(b"\n    }    {\n", b"},{")
    suites = decode_listing(data, _GtestReport).testsuites
    return {f"{suite.name}.{test.name}": test for suite in suites for test in suite.testsuite}
