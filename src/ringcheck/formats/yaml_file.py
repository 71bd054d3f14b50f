"""Reads a settings file in YAML or JSON, and says where it is wrong."""

import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from ringcheck.formats.text import read_text
from ringcheck.model.errors import UsageError, unknown_name

MOST_DEPTH = 32
MOST_VALUES = 200_000  # with aliases expanded

_T = TypeVar("_T")
_NULLS = ("", "~", "null", "Null", "NULL")
_UNKNOWN_FIELD = re.compile(r"Object contains unknown field `(.*)`")


def read_yaml(path: Path) -> dict[str, Any]:
    """The file's mapping. Every scalar stays text, so `no`, `1.10` and `010` keep their meaning."""
    text = read_text(path)
    language = "JSON" if path.suffix.lower() == ".json" else "YAML"
    if language == "JSON" and not text.strip():  # a failed download must not pass on defaults
        raise UsageError(f"{path} is empty; write or fetch it again")
    text = text.replace("\xa0", " ")  # what a web page's spaces become when they are pasted
    if text.lstrip().startswith("{"):
        text = text.replace("\t", " ")  # JSON allows tabs, YAML does not
    try:
        _refuse_deep_nesting(text, path)
        node = yaml.compose(text, Loader=yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{path}{line}: not valid {language}: {error.problem}") from None
    except yaml.YAMLError as error:
        raise UsageError(f"{path}: not valid {language}: {' '.join(str(error).split())}") from None
    document = None if node is None else _Builder(path).build(node, depth=0)
    if not isinstance(document, dict | None):
        raise UsageError(f"{path}: expected 'key: value' lines at the top level")
    return document or {}


def convert(data: object, kind: type[_T], path: Path, where: str = "") -> _T:
    """Checks the part of a file at the key `where` against a type with msgspec."""
    try:
        return msgspec.convert(data, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        if unknown := _UNKNOWN_FIELD.fullmatch(problem):
            problem = unknown_name("key", unknown[1], _field_names(kind))
        problem = problem.replace("Invalid RFC3339 encoded date", "write the date as 2027-03-31")
        key = (where + place.rstrip("`")).lstrip(".")
        raise UsageError(": ".join(filter(None, (str(path), key, problem)))) from None


def _field_names(kind: type) -> list[str]:
    _, definitions = msgspec.json.schema_components([kind])
    return [name for schema in definitions.values() for name in schema.get("properties", ())]


def _refuse_deep_nesting(text: str, path: Path) -> None:
    depth = 0
    for count, event in enumerate(yaml.parse(text, Loader=yaml.BaseLoader)):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        _require_within_limits(path, depth, count)


def _require_within_limits(path: Path, depth: int, values: int) -> None:
    if depth > MOST_DEPTH:
        raise UsageError(f"{path} is nested deeper than the limit of {MOST_DEPTH} levels")
    if values > MOST_VALUES:
        raise UsageError(f"{path} holds more than the limit of {MOST_VALUES:,} values")


class _Builder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._values = 0

    def build(self, node: yaml.Node, depth: int) -> Any:
        self._values += 1
        _require_within_limits(self._path, depth, self._values)
        if node.tag.startswith("!"):  # or `!= 4` would silently read as `4`
            place = f"{self._path}:{node.start_mark.line + 1}"
            raise UsageError(f"{place}: a value that begins with '!' needs quotes")
        if isinstance(node, yaml.ScalarNode):
            return None if not node.style and node.value in _NULLS else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, depth + 1) for item in node.value]
        return self._build_mapping(node, depth)

    def _build_mapping(self, node: yaml.Node, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value_node in node.value:
            place = f"{self._path}:{key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise UsageError(f"{place}: a key must be plain text")
            if key.value in own:
                raise UsageError(f"{place}: the key {key.value!r} stands twice; remove one")
            value = self.build(value_node, depth + 1)
            if key.value != "<<":
                own[key.value] = value
                continue
            for mapping in value if isinstance(value, list) else [value]:
                if not isinstance(mapping, dict):
                    raise UsageError(f"{place}: '<<' merges mappings only")
                merged = mapping | merged
        return merged | own
