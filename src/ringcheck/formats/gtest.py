"""Reads the JSON that gtest writes of its tests."""

import re

from msgspec import Struct

from ringcheck.formats.listings import decode_listing


class _GtestTest(Struct):
    name: str
    timestamp: str = ""
    result: str = ""
    time: str = "0s"
    failures: list[dict[str, str]] = []


class _GtestSuite(Struct):
    name: str
    testsuite: list[_GtestTest] = []


class _GtestReport(Struct):
    testsuites: list[_GtestSuite]


class GtestResult(Struct, frozen=True):
    seconds: float
    skipped: bool
    failure: str | None


def read_gtest_listing(data: bytes) -> list[str]:
    """Of `--gtest_list_tests --gtest_output=json`, which a talkative `main` cannot spoil."""
    return [id for id, _ in _gtest_tests(data)]


def read_gtest_results(data: bytes) -> dict[str, GtestResult]:
    """Of `--gtest_output=json`. It calls tests that never began completed, but dates them 1970."""
    return {
        id: GtestResult(
            float(test.time.removesuffix("s")),
            test.result == "SKIPPED",
            "\n".join(failure.get("failure", "") for failure in test.failures) or None,
        )
        for id, test in _gtest_tests(data)
        if test.timestamp > "1971"
    }


def _gtest_tests(data: bytes) -> list[tuple[str, _GtestTest]]:
    # Where char is signed, gtest escapes each byte of a UTF-8 character by itself.
    data = re.sub(
        rb"\\\\|\\u00([89A-F][0-9A-F])",
        lambda match: bytes.fromhex(match[1].decode()) if match[1] else match[0],
        data,
    )
    suites = decode_listing(data, _GtestReport).testsuites
    return [(f"{suite.name}.{test.name}", test) for suite in suites for test in suite.testsuite]
