"""Help texts without the type names and braces that Typer adds to them."""

import re
from collections.abc import Sequence
from typing import Any

import typer

_Formatter: Any = typer.Context.formatter_class
_TYPE_OF_ARGUMENT = re.compile(r"^(?!-)(\S+) <.*>$")


class _PlainFormatter(_Formatter):  # type: ignore[misc]
    def write_usage(self, prog: str, args: str = "", prefix: str | None = None) -> None:
        super().write_usage(prog, re.sub(r"\{(.*?)(\.\.\.)?\}", r"\1", args), prefix)

    def write_dl(self, rows: Sequence[tuple[str, str]]) -> None:
        super().write_dl([(_TYPE_OF_ARGUMENT.sub(r"\1", term), text) for term, text in rows])


class PlainContext(typer.Context):
    formatter_class = _PlainFormatter
