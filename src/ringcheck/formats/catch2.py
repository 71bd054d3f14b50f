"""Reads Catch2's lists of tests, and pieces of its XML report."""

import html
import re
from pathlib import Path

from ringcheck.formats.listings import ListingError

_CATCH2_NAME = re.compile(r"<Name>(.*?)</Name>", re.S)
_ELEMENT = re.compile(
    r"<(Expression|Failure|Exception|FatalErrorCondition|Skip|Info|Warning|StdOut|StdErr)"
    r"((?: [\w-]+=\"[^\"]*\")*)(?:/>|>(.*?)</\1>)|<Section name=\"([^\"]*)\""
    r"[^>]*>|</(?:Section|OverallResult|Group|Catch|Catch2TestRun)>|<OverallResults[^>]*>",
    re.S,
)
_ATTRIBUTE = re.compile(r'([\w-]+)="([^"]*)"')
_FAULTS = ("Expression", "Failure", "Exception", "FatalErrorCondition")


def read_catch2_version(text: str) -> int:
    """Returns the major version, from `--libidentify`."""
    match = re.search(r"^framework: +Catch.*\nversion: +(\d+)\.", text, re.M)
    if not match:
        raise ListingError("it does not answer --libidentify as Catch2 does")
    return int(match[1])


def read_catch2_listing(xml: str) -> list[str]:
    """Reads the names from version 3's `--list-tests --reporter xml`."""
    if "<MatchingTests" not in xml:
        raise ListingError("it wrote no list of tests")
    return [html.unescape(name) for name in _CATCH2_NAME.findall(xml)]


def read_catch2_names(text: str, noise: str) -> list[str]:
    """Reads version 2's `--list-test-names-only`, less the lines that the program always prints."""
    ignored = {"", *noise.split("\n")}
    return [
        line[1:-1] if line.startswith('"#') and line.endswith('"') else line
        for line in text.split("\n")
        if line not in ignored
    ]


def read_attributes(text: str) -> dict[str, str]:
    return dict(_ATTRIBUTE.findall(text))


def read_test_report(xml: str) -> tuple[str, dict[str, str]]:
    """Returns a test's part of the report as text, and the first message of each kind."""
    messages: dict[str, str] = {}

    def render(element: re.Match[str]) -> str:
        kind, attributes = element[1], read_attributes(element[2] or "")
        if kind is None:
            return f"\0section: {html.unescape(element[4])}\0" if element[4] else "\0"
        body = re.sub(r"</Original>\s*<Expanded>", " is ", element[3] or "")
        text = html.unescape(re.sub(r"<[^>]*>", "", body)).strip()
        if kind in _FAULTS:
            place = f"{Path(attributes.get('filename', '')).name}:{attributes.get('line', '')}"
            text = " ".join([f"{place}:", attributes.get("type", ""), text])
            text = " ".join(text.split())
        messages.setdefault("fault" if kind in _FAULTS else kind, text[:500])
        return f"\0{text}\0"

    # NUL stands where the report's own indentation is to go.
    text = _ELEMENT.sub(render, xml.replace("\0", "\\x00"))
    return "\n".join(filter(None, map(str.strip, text.split("\0")))), messages
