"""Reads CTest's list of tests, and the patterns in it."""

import re
from typing import Any

import msgspec
from msgspec import Struct

from ringcheck.formats.listings import ListingError, decode_listing

_CMAKE_TOKEN = re.compile(r"\\.|\[\^?\]?[^\]]*\]|.", re.S)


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
    """Reads `--show-only=json-v1`. Scripts that discover tests may print around it."""
    document = re.search(rb"^\{$.*^\}$", data, re.M | re.S)
    tests = []
    for entry in decode_listing(document[0] if document else data, _CtestListing).tests:
        values = {item["name"]: item["value"] for item in entry.properties}
        try:
            properties = msgspec.convert(values, CtestProperties)
        except msgspec.ValidationError as error:
            raise ListingError(f"{entry.name} has a property of an unknown form: {error}") from None
        tests.append(CtestTest(entry.name, entry.command, properties))
    return tests


def cmake_regex(pattern: str) -> re.Pattern[bytes]:
    """Compiles CMake's dialect, which has no `\\d` and no counts, and sees the text as one line."""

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
