"""Reads a file in YAML or JSON as text, lists and mappings, and names the line that is wrong."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from ringcheck.formats.text import MAX_SETTINGS_BYTES, read_text
from ringcheck.model.errors import UsageError
from ringcheck.model.units import format_size

MAX_DEPTH = 32
MAX_VALUES = 200_000  # with aliases expanded

# libyaml is quicker, and takes tabs between words. PyYAML's wheels have it.
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NULLS = ("", "~", "null", "Null", "NULL")
_PASTED_SPACE = re.compile("[\xa0\u2000-\u200a\u202f\u3000]")
_PASTED_MARK = re.compile("[\xab\xbb\u2010-\u201f\u2212]")  # typographic quotes and dashes
_INVISIBLE = re.compile("[\u200b\u2060\ufeff]")
# An open string or comment matches to its end, which keeps the search linear.
_JSON_STRING_OR_COMMENT = re.compile(
    r"""("(?:[^"\\\n]|\\.)*"?|'[^'\n]*'?|\#[^\n]*)|//[^\n]*|/\*.*?(?:\*/|\Z)""", re.S
)
# JSON writes an emoji as two escapes, which YAML does not join.
_SURROGATE_PAIR = re.compile(r"\\\\|(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})")
_NO_TEXT = re.compile("[\0\ud800-\udfff]")  # only an escape gives these


def read_yaml(path: Path) -> dict[str, Any]:
    """The file's mapping, with its top-level keys in lower case.

    Every scalar stays text, so `no`, `1.10`, `010` and `1:30` keep their meaning.
    """
    document, repeats = read_with_repeats(path)
    if repeats:
        raise UsageError(repeats[0])
    return document


def read_with_repeats(path: Path) -> tuple[dict[str, Any], list[str]]:
    """For other tools' files, in which the last of a repeated key wins. Each gets a message."""
    text = _INVISIBLE.sub("", _PASTED_SPACE.sub(" ", read_text(path)))
    is_json = path.suffix.lower() == ".json"
    if is_json:
        text = _JSON_STRING_OR_COMMENT.sub(_blank_comment, text).replace("\t", " ")
        text = _SURROGATE_PAIR.sub(
            lambda pair: json.loads(f'"{pair[1]}"') if pair[1] else pair[0], text
        )
    try:
        _refuse_large(text, path)
        node = yaml.compose(text, Loader=_LOADER)
    except yaml.MarkedYAMLError as error:
        raise UsageError(_syntax_error(error, text, path, is_json)) from None
    except yaml.YAMLError:
        raise UsageError(f"{path} holds a control character; remove it") from None
    builder = _Builder(path)
    document = None if node is None else builder.build(node, depth=0)
    if not isinstance(document, dict | None):
        raise UsageError(f"{path}: expected 'key: value' lines at the top level")
    if is_json and not document:  # a failed download must not pass on defaults
        raise UsageError(f"{path} is empty; write or fetch it again")
    return document or {}, list(dict.fromkeys(builder.repeats))


def _blank_comment(match: re.Match[str]) -> str:
    return match[1] or " " + "\n" * match[0].count("\n")


def _syntax_error(error: yaml.MarkedYAMLError, text: str, path: Path, is_json: bool) -> str:
    mark = error.problem_mark
    number = mark.line if mark else 0
    line = "".join(text.split("\n")[number : number + 1])
    problem = error.problem or ""
    if "nesting depth" in problem:  # libyaml's own limit, met as it looks ahead
        cure = f"it is nested deeper than the limit of {MAX_DEPTH} levels"
    elif re.match(r" *\t", line):
        cure = "indent with spaces, not tabs"
    elif _PASTED_MARK.search(line):
        cure = "type its quotes and dashes again as plain ones"
    elif line.startswith(("```", "---")):
        cure = "the file must be one document, with nothing around it"
    elif is_json:
        cure = "check the commas, quotes and brackets up to there"
    elif "alias" in f"{error.context} {problem}":
        cure = "put quotes around a value that begins with '*'"
    else:
        cure = "check the indentation, and put quotes around a value with punctuation"
    return f"{path}:{number + 1}: not valid {'JSON' if is_json else 'YAML'}; {cure} ({problem})"


def _refuse_large(text: str, path: Path) -> None:
    """Before the composer, which recurses."""
    depth = values = 0
    for event in yaml.parse(text, Loader=_LOADER):
        values += isinstance(event, yaml.NodeEvent)
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        _require_within_limits(path, depth, values)


def _require_within_limits(path: Path, depth: int, values: int) -> None:
    if depth > MAX_DEPTH:
        raise UsageError(f"{path} is nested deeper than the limit of {MAX_DEPTH} levels")
    if values > MAX_VALUES:
        raise UsageError(f"{path} holds more than the limit of {MAX_VALUES:,} values")


class _Builder:
    """Refuses what is valid YAML, but hardly what was meant."""

    def __init__(self, path: Path) -> None:
        self.repeats: list[str] = []
        self._path = path
        self._values = 0
        self._characters = 0

    def build(self, node: yaml.Node, depth: int) -> Any:
        self._values += 1
        _require_within_limits(self._path, depth, self._values)
        if node.tag.startswith("!"):  # `!= 4` would read as `4`
            raise self._error(node, "a value that begins with '!' needs quotes")
        if isinstance(node, yaml.ScalarNode):
            return None if not node.style and node.value in _NULLS else self._text(node)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, depth + 1) for item in node.value]
        assert isinstance(node, yaml.MappingNode)
        return self._mapping(node, depth)

    def _text(self, node: yaml.ScalarNode) -> str:
        text: str = node.value
        self._characters += len(text)  # aliases can repeat a long text
        if self._characters > MAX_SETTINGS_BYTES:
            limit = format_size(MAX_SETTINGS_BYTES)
            raise UsageError(f"{self._path} expands to more than the limit of {limit}")
        if not node.style and _PASTED_MARK.match(text):
            raise self._error(node, f"{text[0]!r} is typographic; type a plain quote or dash")
        if found := _NO_TEXT.search(text):
            raise self._error(node, f"{found[0]!r} cannot be part of a value; remove it")
        return text

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value_node in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be text; put quotes around brackets and braces")
            name = self._text(key) if depth else self._text(key).strip().lower()
            if name in own:
                problem = f"the key {key.value!r} stands twice; remove one"
                self.repeats.append(str(self._error(key, problem)))
            value = self.build(value_node, depth + 1)
            if node.flow_style and value is None and not value_node.value:  # {A: x,y} sets A to x
                cure = "put quotes around a value with commas, and a space after each colon"
                raise self._error(key, f"{name!r} has no value; {cure}")
            if name != "<<":
                own[name] = value
                continue
            for mapping in value if isinstance(value, list) else [value]:
                if not isinstance(mapping, dict):
                    raise self._error(key, "'<<' merges mappings only")
                merged = mapping | merged
        return merged | own

    def _error(self, node: yaml.Node, problem: str) -> UsageError:
        return UsageError(f"{self._path}:{node.start_mark.line + 1}: {problem}")
