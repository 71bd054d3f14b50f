"""A plain program. It is one test, and its exit status is all that shows whether it passed."""

import re
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

from ringcheck.formats.listings import ListingError
from ringcheck.model.launch.command import Command, describe_exit
from ringcheck.model.run.cases import Status
from ringcheck.suites.following.watch import Watch
from ringcheck.suites.frameworks.base import Ask, Follower, Framework
from ringcheck.suites.programs import split_command
from ringcheck.suites.suite import Suite, Test

_PYTHON = re.compile(r"python[\d.]*")


class PlainProgram(Framework):
    letter = "X"
    batches = False
    runs_on_ranks = True
    reports_tests = False
    goes_by_status = True

    @classmethod
    def from_flag(cls, text: str, folder: Path) -> tuple[str, tuple[str, ...], str]:
        program, *args = split_command(text, "--command")
        return program, tuple(args), " ".join(text.split())

    @classmethod
    def locate(cls, executable: str, base: Path, python: str) -> tuple[Path, str]:
        """A bare name that is no file in `base` is looked up on PATH."""
        path = base / Path(executable).expanduser()
        found = "/" not in executable and not path.is_file() and shutil.which(executable)
        return Path(found).absolute() if found else path, ""

    @classmethod
    def python_of(cls, suite: Suite) -> str | None:
        return str(suite.path) if _PYTHON.fullmatch(suite.path.name) else None

    async def list_tests(self, ask: Ask) -> list[Test]:
        suite = self.suite
        if not (suite.path.exists() or (suite.team and suite.team.remote)):
            raise ListingError(f"there is no program {suite.path}")
        return self.select_by_globs([Test(suite.name)], suite.include, suite.exclude)

    def command(self, ids: Sequence[str], seed: int, folder: Path) -> Command:
        return self.rerun(*ids)

    def follow(self, watch: Watch, folder: Path) -> Follower:
        return _Follower(watch, self.suite.ranks)

    def rerun(self, id: str) -> Command:
        return Command((str(self.suite.path), *self.suite.args), cwd=self.suite.cwd)

    def exits_with(self, status: int, ends: Collection[Status]) -> bool:
        return True  # the status is the test's own


class _Follower(Follower):
    marks = re.compile(rb"(?!)")

    def __init__(self, watch: Watch, ranks: int) -> None:
        super().__init__(watch)
        self.feed = self.take_text
        self._where = f" on all {ranks} ranks" if ranks > 1 else ""
        watch.start(*watch.results.tests)

    def take_mark(self, mark: re.Match[bytes]) -> None:
        """It prints none."""

    def close(self, status: int | None) -> None:
        if status is None:
            return
        self.watch.finished = True
        if status == 0:
            self.watch.end("passed", f"the only evidence is exit status 0{self._where}")
        else:
            self.watch.end("crashed" if status < 0 else "failed", describe_exit(status))
