"""What a run of `check` covered and found."""

from typing import Literal

from msgspec import Struct

from ringcheck.model.check.messages import Damage
from ringcheck.model.check.program import Program
from ringcheck.model.units import counted

Recurrence = Literal[
    "always",
    "sometimes",
    "first_time",  # in a process that has not made the call before
    "not_again",  # in a new launch
]


class Fault(Struct, frozen=True, kw_only=True):
    number: int
    area: str
    summary: str
    program: Program  # the smallest that was found to fail
    ranks: tuple[int, ...] = ()  # those at fault, in that program
    recurrence: Recurrence = "always"
    failed: int = 1  # of `tries` runs of that program's steps in a new launch
    tries: int = 1
    sightings: int = 1  # during the search
    is_known: bool = False  # as a known failure, which does not fail the run
    reproducer: str  # the files in the run directory
    replay: str
    damage: Damage | None = None  # the first that the program left, if that is how it fails


class CheckSummary(Struct, frozen=True, kw_only=True):
    seed: int | None  # None for a replay
    ranks: int
    planned_seconds: float
    seconds: float = 0  # of search, without the time that failures took to shrink
    shrinking: bool = False  # a failure, at this moment
    programs: int = 0
    calls: int = 0  # that were checked
    areas: dict[str, int] = {}  # how many calls covered each, and were right
    faults: tuple[Fault, ...] = ()

    @property
    def extent(self) -> str:
        ranks = counted(self.ranks, "rank")
        if self.seed is None:
            return f"the saved program ran on {ranks}"
        return f"{counted(self.calls, 'call')} checked on {ranks}, seed {self.seed}"
