"""Reads what gtest, Catch2 and CTest answer when asked for their tests."""

import html
import re
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

_T = TypeVar("_T")
_CATCH2_NAME = re.compile(r"<Name>(.*?)</Name>", re.S)
_CMAKE_TOKEN = re.compile(r"\\.|\[\^?\]?[^\]]*\]|.", re.S)


class ListingError(Exception):
    """A suite's tests cannot be found out."""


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
    suites = _decode(data, _GtestReport).testsuites
    return [(f"{suite.name}.{test.name}", test) for suite in suites for test in suite.testsuite]


def read_catch2_version(text: str) -> int:
    """The major version, from `--libidentify`."""
    match = re.search(r"^framework: +Catch.*\nversion: +(\d+)\.", text, re.M)
    if not match:
        raise ListingError("it does not answer --libidentify as Catch2 does")
    return int(match[1])


def read_catch2_listing(xml: str) -> list[str]:
    """Of version 3's `--list-tests --reporter xml`."""
    if "<MatchingTests" not in xml:
        raise ListingError("it wrote no list of tests")
    return [html.unescape(name) for name in _CATCH2_NAME.findall(xml)]


def read_catch2_names(text: str, noise: str) -> list[str]:
    """Of version 2's `--list-test-names-only`, less the lines that the program always prints."""
    ignored = {"", *noise.split("\n")}
    return [
        line[1:-1] if line.startswith('"#') and line.endswith('"') else line
        for line in text.split("\n")
        if line not in ignored
    ]


class CtestProperties(Struct, frozen=True, rename="upper"):
    depends: tuple[str, ...] = ()
    disabled: bool = False
    environment: tuple[str, ...] = ()
    environment_modification: tuple[str, ...] = ()
    fail_regular_expression: tuple[str, ...] = ()
    fixtures_cleanup: tuple[str, ...] = ()
    fixtures_required: tuple[str, ...] = ()
    fixtures_setup: tuple[str, ...] = ()
    pass_regular_expression: tuple[str, ...] = ()
    processors: int = 1
    required_files: tuple[str, ...] = ()
    resource_groups: tuple[dict[str, list[dict[str, Any]]], ...] = ()
    resource_lock: tuple[str, ...] = ()
    run_serial: bool = False
    skip_regular_expression: tuple[str, ...] = ()
    skip_return_code: int | None = None
    timeout: float | None = None
    will_fail: bool = False
    working_directory: str = "."


class CtestTest(Struct, frozen=True):
    name: str
    command: tuple[str, ...]  # empty where CTest did not find the executable
    properties: CtestProperties


class _CtestEntry(Struct):
    name: str
    command: tuple[str, ...] = ()
    properties: list[dict[str, Any]] = []


class _CtestListing(Struct):
    tests: list[_CtestEntry]


def read_ctest_listing(data: bytes) -> list[CtestTest]:
    """Of `--show-only=json-v1`. Scripts that discover tests may print around it."""
    document = re.search(rb"^\{$.*^\}$", data, re.M | re.S)
    tests = []
    for entry in _decode(document[0] if document else data, _CtestListing).tests:
        values = {item["name"]: item["value"] for item in entry.properties}
        try:
            properties = msgspec.convert(values, CtestProperties)
        except msgspec.ValidationError as error:
            raise ListingError(f"{entry.name} has a property of an unknown form: {error}") from None
        tests.append(CtestTest(entry.name, entry.command, properties))
    return tests


def cmake_regex(pattern: str) -> re.Pattern[bytes]:
    """CMake's dialect has no classes like `\\d` and no counts, and takes the text as one line."""

    def translate(match: re.Match[str]) -> str:
        token = match[0]
        if len(token) == 1:
            return r"\Z" if token == "$" else token if token in "^.*+?|()" else re.escape(token)
        if token[0] == "\\":
            return re.escape(token[1])
        return "[" + re.sub(r"[\\\[&~|]", r"\\\g<0>", token[1:])

    try:
        return re.compile(_CMAKE_TOKEN.sub(translate, pattern).encode(), re.S)
    except re.error as error:
        raise ListingError(f"{pattern!r} is not a regular expression: {error.msg}") from None


def _decode(data: bytes, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(data.decode(errors="replace"), type=kind)
    except msgspec.DecodeError as error:
        raise ListingError(f"its list of tests cannot be read: {error}") from None
