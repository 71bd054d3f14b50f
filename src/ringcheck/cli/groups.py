"""Lets commands share groups of options, which Typer cannot do by itself."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from inspect import Parameter, Signature, signature
from typing import Any


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """A parameter whose type is a dataclass stands for that class's fields as options."""

    @functools.wraps(command)
    def call(**values: Any) -> None:
        _call(command, values)

    flat = list(_flatten(command))
    call.__signature__ = Signature(flat)  # type: ignore[attr-defined]
    call.__annotations__ = {option.name: option.annotation for option in flat}
    return call


def _flatten(command_or_group: Any) -> Iterator[Parameter]:
    for parameter in signature(command_or_group).parameters.values():
        if is_dataclass(parameter.annotation):
            yield from _flatten(parameter.annotation)
        else:
            yield parameter.replace(kind=Parameter.KEYWORD_ONLY)


def _call(command_or_group: Any, values: dict[str, Any]) -> Any:
    arguments = {
        name: _call(each.annotation, values) if is_dataclass(each.annotation) else values[name]
        for name, each in signature(command_or_group).parameters.items()
    }
    return command_or_group(**arguments)
