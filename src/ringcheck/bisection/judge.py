"""What the search asks about one regression, be it a failure or a slowdown."""

from dataclasses import dataclass
from typing import Protocol

from ringcheck.model.run.bisection import Mark, Revision


@dataclass(frozen=True)
class Contrast:
    """How a newer revision stands to an older one."""

    is_worse: bool | None  # None if the work could not tell
    reason: str
    ratio: float | None = None
    judge: "Judge | None" = None  # of the revisions between two ends of which the newer is worse


class Judge(Protocol):
    """Its methods record their steps."""

    @property
    def compares_with_the_good_end(self) -> bool:
        """If so, its marks say nothing of a branch that forked earlier, at another speed."""

    async def mark(self, revision: Revision) -> Mark: ...

    async def confirm(self, parent: Revision, culprit: Revision) -> Contrast: ...

    async def same_between(self, good: Revision, bad: Revision) -> Contrast:
        """Looks for this regression between other ends."""

    async def rest_between(self, good: Revision, bad: Revision) -> Contrast:
        """Looks for more of what the ends showed than the culprit accounts for."""

    def past_the_culprit(self) -> "Judge | None":
        """If the culprit was far worse than the bad end: a judge that passes over its like."""

    def take_more_care(self) -> None:
        """After a search that went astray."""
