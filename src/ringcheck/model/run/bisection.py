"""What a search for the first bad commit, or the first bad one of ready builds, has shown."""

from typing import Literal

from msgspec import Struct

Stage = Literal["ends", "search", "confirmation"]
Mark = Literal["good", "bad", "skipped"]


class Revision(Struct, frozen=True):
    """A commit, or a ready build."""

    id: str  # the full hash, or the build's path
    name: str  # the same, shorter
    subject: str | None = None  # of a commit

    @property
    def title(self) -> str:
        return f'{self.name} "{self.subject}"' if self.subject else self.name


class Step(Struct, frozen=True, kw_only=True):
    """How one revision was judged."""

    stage: Stage
    revision: Revision
    mark: Mark
    reason: str
    log: str | None = None  # relative to the run directory
    resumed: bool = False  # an earlier run that did not end had judged it
    place: int | None = None  # along the range, where the good end is 0; None outside it
    # In a search, the places of the oldest and the newest suspect before this step.
    among: tuple[int, int] | None = None


class Culprit(Struct, frozen=True, kw_only=True):
    """A revision that was confirmed to be bad where its parent is good."""

    revision: Revision
    parent: Revision
    reason: str
    ratio: float | None = None  # of a slowdown: its time over the parent's


class Undecided(Struct, frozen=True, kw_only=True):
    """A range that holds a change for the worse."""

    good: Revision
    bad: Revision
    suspects: tuple[str, ...]  # their ids, the oldest first
    reason: str


class Bisection(Struct, frozen=True, kw_only=True):
    summary: str
    first_bad: str | None = None  # the id of the first culprit, unless an earlier range is left
    culprits: tuple[Culprit, ...] = ()  # the oldest first
    left: tuple[Undecided, ...] = ()
    steps: tuple[Step, ...] = ()
    builds: str | None = None  # the folder in which they are kept
    ends: tuple[Revision, Revision] | None = None  # the good and the bad one
    length: int | None = None  # of the range: the place of its bad end
