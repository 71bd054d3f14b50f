"""What the search needs of a history, whether of commits or of ready builds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ringcheck.model.run.bisection import Revision
from ringcheck.runner.runner import Runner

Graph = Mapping[str, Sequence[str]]  # the parents of each revision, the oldest revision first


class BuildError(Exception):
    """A revision has no build. The message says why."""

    def __init__(self, message: str, log: str | None = None) -> None:
        super().__init__(message)
        self.log = log  # relative to the run directory


@dataclass(frozen=True)
class Build:
    revision: Revision
    library: Path | None
    folder: Path | None  # from which the relative paths of its tests count
    copied: tuple[Path, Path] | None = None  # the user's checkout, and its private copy

    def counterpart(self, path: Path) -> Path | None:
        """Returns the place in the private copy of a path in the user's checkout."""
        if self.copied is None:
            return None
        checkout, copy = self.copied
        inside = relative_to(path, checkout)
        return copy / inside if inside else None


class Source(Protocol):
    @property
    def good(self) -> Revision: ...

    @property
    def bad(self) -> Revision: ...

    @property
    def folder(self) -> Path:
        """Where ringcheck keeps what a later run can use."""

    @property
    def keeps_builds(self) -> bool: ...

    @property
    def identity(self) -> object:
        """Plain data that is the same only for the same builds."""

    def lines(self) -> Iterator[str]:
        """Yields what `--dry-run` says of it."""

    async def revision(self, id: str) -> Revision: ...

    async def between(self, good: str, bad: str) -> Graph:
        """Returns the descendants of `good` that lead to `bad`, which comes last."""

    async def fork(self, one: str, other: str) -> str | None:
        """Returns the newest common ancestor of the two, which may be one of them."""

    async def build(self, runner: Runner, revision: Revision) -> Build:
        """Raises BuildError."""


def relative_to(path: Path, folder: Path) -> Path | None:
    """Returns the path from the folder down, if it lies there. A link there is not followed."""
    path = path.absolute()
    top = next((up for up in (*reversed(path.parents), path) if up.resolve() == folder), None)
    return path.relative_to(top) if top else None
