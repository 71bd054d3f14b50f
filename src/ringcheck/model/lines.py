"""Places in a file, and the pieces in which long files are read."""

from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

from ringcheck.model.findings import Evidence

_MOST_QUOTED = 400

# What stands between a debug line's origin and its message. RCCL prints the same.
INFO_MARK = " NCCL INFO "
WARN_MARK = " NCCL WARN "


class Line(Struct, frozen=True, gc=False):
    number: int | None
    text: str | None = None

    @classmethod
    def quoting(cls, number: int, text: str) -> "Line":
        text = text.strip()
        return cls(number, text if len(text) <= _MOST_QUOTED else text[:_MOST_QUOTED] + "...")

    def evidence(self, path: str) -> Evidence:
        return Evidence(path, self.number, self.text)


@dataclass(frozen=True)
class Block:
    """Whole lines of a file. A reader can pass over one that holds nothing of its kind."""

    first: int  # the number of its first line
    text: str  # ends with a line break, unless the file ends without one

    @cached_property
    def lines(self) -> list[str]:
        return self.text.removesuffix("\n").split("\n")

    @cached_property
    def without_info(self) -> str:
        """The text with its INFO lines blanked, which leaves little of a debug log."""
        if INFO_MARK not in self.text:
            return self.text
        return "\n".join(["" if INFO_MARK in line else line for line in self.lines])
