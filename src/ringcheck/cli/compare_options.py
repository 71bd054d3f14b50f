"""The options of every command that judges one side against another."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from ringcheck.cli.options import count_option, seconds_option
from ringcheck.model.bench.comparison import (
    DEFAULT_BUDGET,
    DEFAULT_LAUNCHES,
    DEFAULT_MARGIN,
    Criteria,
)


def _parse_percent(text: str) -> float:
    """Gives a fraction."""
    match = re.fullmatch(
        r"\s*(\d{1,6}(?:\.\d*)?|\.\d+)\s*(%?)\s*", " ".join(str(text).split()), re.ASCII
    )
    if not match:
        raise typer.BadParameter(f"{text!r} is not a percentage; write it like 5% or 2.5%")
    value = float(match[1])
    if not match[2] and 0 < value < 1:
        raise typer.BadParameter(f"write {match[1]}% or {value * 100:g}%, whichever you mean")
    return value / 100


def percent_option(help: str, **more: Any) -> Any:
    return typer.Option(metavar="PERCENT", parser=_parse_percent, help=help, **more)


@dataclass(frozen=True, kw_only=True)
class CriteriaFlags:
    margin: Annotated[
        float | None, percent_option("Fail if shown to be slower by more than this.  [default: 2%]")
    ] = None
    sensitivity: Annotated[
        float | None, percent_option("Give no verdict if noise could hide a slowdown of this much.")
    ] = None
    tolerance: Annotated[
        float | None, percent_option("Use this plain threshold in place of the test.")
    ] = None

    def resolve(self) -> Criteria:
        margin = DEFAULT_MARGIN if self.margin is None else self.margin
        return Criteria(margin=margin, tolerance=self.tolerance, sensitivity=self.sensitivity)


_MAX_LAUNCHES = 1000
_Seed = Annotated[int, typer.Option(metavar="N", help="The seed for the order of those launches.")]


@dataclass(frozen=True, kw_only=True)
class BlockFlags:
    """How often each side is launched, and in what order."""

    launches: Annotated[int, count_option(1, "Timed launches of each side.", max=_MAX_LAUNCHES)] = (
        DEFAULT_LAUNCHES
    )
    seed: _Seed = 0


@dataclass(frozen=True, kw_only=True)
class AgainstFlags:
    """The same, where the launches go on until the comparison is decided."""

    launches: Annotated[
        int | None,
        count_option(1, "Timed launches of each side.  [default: as needed]", max=_MAX_LAUNCHES),
    ] = None
    seed: _Seed = 0
    budget: Annotated[
        float, seconds_option("How long to go on measuring while it is undecided.")
    ] = DEFAULT_BUDGET
