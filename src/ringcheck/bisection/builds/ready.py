"""Builds that exist already, such as nightlies or releases, in the order of their age."""

import os
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from ringcheck.bisection.builds.source import Build, BuildError, Graph
from ringcheck.library.find.named import resolve_library
from ringcheck.model.errors import UsageError
from ringcheck.model.run.bisection import Revision
from ringcheck.runner.runner import Runner
from ringcheck.store.home import ringcheck_home


class ReadyBuilds:
    keeps_builds = False

    def __init__(self, paths: Sequence[Path], library: Path | None, *, needs_library: bool) -> None:
        """`library` is the way to it within each build."""
        if len(paths) < 2:
            raise UsageError("give at least two builds: the good one first, and the bad one last")
        if library and library.is_absolute():
            raise UsageError(f"--library: {library} is the same for all; give its path in a build")
        self._library = library
        self._revisions: dict[str, Revision] = {}
        for path in paths:
            id = os.path.abspath(path)  # noqa: PTH100 (a link keeps its name)
            if not path.exists():
                raise UsageError(f"there is no build {path}; the work goes after --")
            if id in self._revisions:
                raise UsageError(f"the build {path} stands twice; remove one")
            self._revisions[id] = Revision(id, str(path))
        self._ids = list(self._revisions)
        self.good, *_, self.bad = self._revisions.values()
        self._has_library = bool(needs_library or library) or _holds_a_library(paths[-1])
        self.folder = ringcheck_home().absolute() / "bisect" / "ready"
        self.identity = [(id, _age(self._library_of(id))) for id in self._ids]

    def lines(self) -> Iterator[str]:
        yield from (f"build    {self._library_of(id)}" for id in self._ids)

    async def revision(self, id: str) -> Revision:
        return self._revisions[id]

    async def between(self, good: str, bad: str) -> Graph:
        ids = self._ids[self._ids.index(good) : self._ids.index(bad) + 1]
        return {id: [before] for before, id in pairwise(ids)}

    async def fork(self, one: str, other: str) -> str | None:
        return min(one, other, key=self._ids.index)

    async def build(self, runner: Runner, revision: Revision) -> Build:
        path, library = Path(revision.id), self._library_of(revision.id)
        if not library.exists():
            raise BuildError(f"there is no {library}")
        folder = path if path.is_dir() else None
        return Build(revision, library if self._has_library else None, folder)

    def _library_of(self, id: str) -> Path:
        path = Path(id)
        return path / self._library if self._library and path.is_dir() else path


def _holds_a_library(build: Path) -> bool:
    try:
        return build.is_file() or bool(resolve_library(build))
    except UsageError:
        return False


def _age(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None
