"""Lets commands share groups of options, which Typer cannot do by itself."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """A parameter whose type is a dataclass stands for that class's fields as options."""
    own = inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def call(**values: Any) -> None:
        command(**{parameter.name: _collect(parameter, values) for parameter in own})

    flat = [option for parameter in own for option in _flatten(parameter)]
    call.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    call.__annotations__ = {option.name: option.annotation for option in flat}
    return call


def _members(parameter: inspect.Parameter) -> list[inspect.Parameter] | None:
    kind = parameter.annotation
    if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
        return None
    return list(inspect.signature(kind).parameters.values())


def _flatten(parameter: inspect.Parameter) -> list[inspect.Parameter]:
    members = _members(parameter)
    if members is None:
        return [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)]
    return [option for member in members for option in _flatten(member)]


def _collect(parameter: inspect.Parameter, values: dict[str, Any]) -> Any:
    members = _members(parameter)
    if members is None:
        return values[parameter.name]
    return parameter.annotation(**{member.name: _collect(member, values) for member in members})
