"""Fits what `read_yaml` gives to known keys and types, and names the key that is wrong."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from ringcheck.model.errors import UsageError, unknown_name

_T = TypeVar("_T")
_FLAGS = {"yes": "true", "on": "true", "no": "false", "off": "false"}
# msgspec's messages in a user's words, applied in this order.
_WORDING = (
    (r" \| null|, got `.*", ""),
    (r"Object missing required field `(.*)`", r"add the key '\1'"),
    (r"Invalid RFC3339 encoded date|Expected `date`", "write the date as 2027-03-31"),
    (r"Expected `\w+` of length >= 1", "it is empty; fill it in"),
    (r"Expected `array` of length <=", "the most entries allowed are"),
    (r"`object`", "'key: value' lines"),
    (r"`array`", "a list"),
    (r"`(str \| array|array \| str)`", "a value or a list"),
    (r"`str`", "one value"),
    (r"`int`", "a whole number"),
    (r"`float`", "a plain number"),
    (r"`bool`", "true or false"),
    (r"^Expected", "expected"),
)


@contextmanager
def located(path: Path, key: str) -> Iterator[None]:
    """Puts the file and the key before the message of any UsageError."""
    try:
        yield
    except UsageError as error:
        raise UsageError(": ".join(filter(None, (str(path), key, str(error))))) from None


def match_keys(mapping: Mapping[str, _T], known: Iterable[str], kind: str = "key") -> dict[str, _T]:
    """The mapping under the known keys, whatever their case, hyphens and underscores."""
    names = {letters(name): name for name in known}
    matched: dict[str, _T] = {}
    for key, value in mapping.items():
        name = names.get(letters(key))
        if name is None:
            raise UsageError(unknown_name(kind, key, names.values()))
        if name in matched:
            raise UsageError(f"the {kind} {name!r} stands twice, once as {key!r}; remove one")
        matched[name] = value
    return matched


def letters(key: str) -> str:
    """What all spellings of a key have in common."""
    return re.sub(r"[\s_-]", "", key.lower())


def path_from(folder: Path, text: str) -> Path:
    """A path as a file in that folder means it."""
    if not text.strip():  # as a template leaves it, where a variable is unset
        raise UsageError("it has no value; give a path, or remove the key")
    try:
        return folder / Path(text).expanduser()
    except RuntimeError:
        raise UsageError(f"{text!r} is in no user's home; write it like ~/build") from None


def convert(data: object, kind: type[_T], path: Path, key: str = "") -> _T:
    """Checks the part of a file at `key` against a type. A field without a value is left out."""
    try:
        return msgspec.convert(_fit(data, inspect.type_info(kind), path, key), kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        for pattern, words in _WORDING:
            problem = re.sub(pattern, words, problem)
        with located(path, (key + place.rstrip("`").removesuffix("[...]")).lstrip(".")):
            raise UsageError(problem) from None


def _fit(data: Any, kind: inspect.Type, path: Path, key: str) -> Any:
    """Respells what has only one reading, and leaves the rest to msgspec."""
    if isinstance(kind, inspect.UnionType):
        kinds = [each for each in kind.types if not isinstance(each, inspect.NoneType)]
        return _fit(data, kinds[0], path, key) if len(kinds) == 1 and data is not None else data
    if isinstance(kind, inspect.StructType) and isinstance(data, dict):
        fields = {field.name: field.type for field in kind.fields}
        with located(path, key):
            given = match_keys(data, fields)
        return {
            name: _fit(value, fields[name], path, f"{key}.{name}".lstrip("."))
            for name, value in given.items()
            if value is not None
        }
    if isinstance(kind, inspect.CollectionType):
        if isinstance(data, str) and re.search(r"[\s,]", data):
            raise UsageError(f'{path}: {key}: this may be several items; write ["one", "another"]')
        items = enumerate(data if isinstance(data, list) else [data])
        return [_fit(item, kind.item_type, path, f"{key}[{index}]") for index, item in items]
    if isinstance(data, str) and not isinstance(kind, inspect.StrType | inspect.AnyType):
        word = data.strip().lower()
        return _FLAGS.get(word, word) if isinstance(kind, inspect.BoolType) else word
    return data
