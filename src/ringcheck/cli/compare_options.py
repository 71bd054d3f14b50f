"""The options of every command that judges one side against another."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from ringcheck.model.comparison import Criteria


def percent(text: str) -> float:
    """The parser of an option that takes a percentage; the value is a fraction."""
    match = re.fullmatch(r"\s*(\d{1,6}(?:\.\d*)?|\.\d+)\s*(%?)\s*", str(text), re.ASCII)
    if not match:
        raise typer.BadParameter(f"{text!r} is not a percentage; write it like 5% or 2.5%")
    value = float(match[1])
    if not match[2] and 0 < value < 1:
        raise typer.BadParameter(f"write {match[1]}% or {value * 100:g}%, whichever you mean")
    return value / 100


def _percent(help: str) -> Any:
    return typer.Option(metavar="PERCENT", parser=percent, help=help)


@dataclass(frozen=True, kw_only=True)
class CriteriaOptions:
    margin: Annotated[
        float | None, _percent("A slowdown counts once shown to be larger.  [default: 2%]")
    ] = None
    sensitivity: Annotated[
        float | None, _percent("No verdict if noise could hide a slowdown of this much.")
    ] = None
    tolerance: Annotated[
        float | None, _percent("A plain threshold in place of the test, for too few launches.")
    ] = None

    def resolve(self) -> "Criteria":
        from ringcheck.model.comparison import DEFAULT_MARGIN, Criteria

        margin = DEFAULT_MARGIN if self.margin is None else self.margin
        return Criteria(margin=margin, tolerance=self.tolerance, sensitivity=self.sensitivity)


@dataclass(frozen=True, kw_only=True)
class BlockOptions:
    """How often each side is launched, and in what order."""

    launches: Annotated[
        int, typer.Option(metavar="N", min=1, max=1000, help="Timed launches of each side.")
    ] = 10
    seed: Annotated[int, typer.Option(metavar="N", help="Chooses the order of those launches.")] = 0
