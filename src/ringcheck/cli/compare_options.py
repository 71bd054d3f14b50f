"""The options of every command that judges one side against another."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ringcheck.cli.options import count_option

if TYPE_CHECKING:
    from ringcheck.model.bench.comparison import Criteria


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

    def resolve(self) -> "Criteria":
        from ringcheck.model.bench.comparison import DEFAULT_MARGIN, Criteria

        margin = DEFAULT_MARGIN if self.margin is None else self.margin
        return Criteria(margin=margin, tolerance=self.tolerance, sensitivity=self.sensitivity)


@dataclass(frozen=True, kw_only=True)
class BlockFlags:
    """How often each side is launched, and in what order."""

    launches: Annotated[
        int | None,
        count_option(
            1, "Timed launches of each side.  [default: 10; in bench, until decided]", max=1000
        ),
    ] = None
    seed: Annotated[
        int, typer.Option(metavar="N", help="The seed for the order of those launches.")
    ] = 0
