"""What an adapter must provide: a `Framework` for commands, and a `Follower` for their output."""

import copy
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Protocol

from ringcheck.model.errors import UsageError
from ringcheck.model.launch.command import Command
from ringcheck.model.run.cases import FAILING, Status
from ringcheck.suites.following.output import MarkScanner
from ringcheck.suites.following.watch import Watch
from ringcheck.suites.selection import match_globs
from ringcheck.suites.suite import Outcome, Suite, Test


@dataclass(frozen=True)
class Answer:
    output: bytes
    folder: Path


class Ask(Protocol):
    async def __call__(
        self, command: Callable[[Path], Command], *, any_status: bool = False
    ) -> Answer:
        """Runs a command, given as a function of a scratch folder. Raises `ListingError`."""


class Follower(ABC):
    """Reads the live output of one process, and tells a `Watch` what it shows."""

    marks: ClassVar[re.Pattern[bytes]]  # what the framework prints as a test begins or ends

    def __init__(self, watch: Watch) -> None:
        self.watch = watch
        self._scanner = MarkScanner(self.marks, self.take_mark, self.take_text)
        self.feed: Callable[[bytes], None] = self._scanner.feed

    @abstractmethod
    def take_mark(self, mark: re.Match[bytes]) -> None: ...

    def take_text(self, text: bytes) -> None:
        """Takes the output between two marks."""
        self.watch.output.add(text)

    def close(self, status: int | None) -> None:
        """Takes the last of the output, once the process has ended."""
        self._scanner.flush()

    def catch_up(self) -> None:  # noqa: B027 (optional)
        """Tells the watch of progress that the output did not show, before a limit is enforced."""

    def release(self) -> None:  # noqa: B027 (optional)
        """Frees what it holds, however the batch has ended."""


class Framework(ABC):
    """The adapter for one suite. Its commands lack the suite's and the lease's variables."""

    letter: ClassVar[str]  # tags its workers' output
    batches: ClassVar[bool] = True  # one process can run many tests
    runs_on_ranks: ClassVar[bool] = False  # a launcher can start it, and one command lists it
    in_python: ClassVar[bool] = False  # its tests are sources for the user's Python, not built
    reports_tests: ClassVar[bool] = True  # it says what ran, and has more than an exit status
    goes_by_status: ClassVar[bool] = False  # an exit status of 0 can be enough to pass
    wraps_rerun: ClassVar[bool] = True  # `rerun` starts the tests' own process, not a runner
    shares_listing: ClassVar[bool] = False  # one list serves all suites of a program; see `choose`
    # Where `include` and `exclude` are lists of arguments rather than patterns: an example.
    selector_arguments: ClassVar[str | None] = None
    # For a rank that cannot wait by itself: a pattern for the output after which it is held.
    hold_after: ClassVar[str | None] = None

    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        self.leave_out: set[str] = set()  # files that a listing must not load
        self.stale_patterns: list[str] = []  # of an optional suite; its other patterns do match

    def with_suite(self, suite: Suite) -> "Framework":
        """Returns the adapter for another suite, whose tests this one has listed."""
        other = copy.copy(self)
        other.suite = suite
        return other

    @classmethod
    def from_flag(cls, text: str, folder: Path) -> tuple[str, tuple[str, ...], str]:
        """Returns a suite's executable, arguments and name, from the value of its flag."""
        path = folder / Path(text).expanduser()
        return str(path), (), Path(os.path.abspath(path)).name  # noqa: PTH100 (a link keeps its name)

    @classmethod
    def locate(cls, executable: str, base: Path, python: str) -> tuple[Path, str]:
        """Returns a suite's `path` and `program`, from what the user wrote."""
        return base / Path(executable).expanduser(), python if cls.in_python else ""

    @classmethod
    def python_of(cls, suite: Suite) -> str | None:
        """Returns the Python in which the tests run, if they do."""
        return suite.program if cls.in_python else None

    @abstractmethod
    async def list_tests(self, ask: Ask) -> list[Test]:
        """Returns the tests that the suite's `include` and `exclude` leave."""

    def choose(self, listed: list[Test]) -> list[Test]:
        """Where suites share a listing, applies `include` and `exclude` in `list_tests`' stead."""
        return listed

    @abstractmethod
    def command(self, ids: Sequence[str], seed: int, folder: Path) -> Command:
        """Returns the command that runs these tests, in an order that the arguments fix.

        Only a framework that `batches` has the folder to itself.
        """

    @abstractmethod
    def follow(self, watch: Watch, folder: Path) -> Follower: ...

    @abstractmethod
    def rerun(self, id: str) -> Command:
        """Returns the command that runs one test without ringcheck."""

    def rerun_together(self, ids: Sequence[str], seed: int) -> Command:
        """Returns the command that runs these tests without ringcheck, in the order of a batch."""
        return self.rerun(ids[-1])

    def group_of(self, id: str) -> str | None:
        """Returns the name of the fixture class or file whose tests may rely on each other."""
        return None

    def part_of(self, id: str) -> Suite | None:
        """Returns which of the suite's `parts` holds a listed test."""
        return None

    def exits_with(self, status: int, ends: Collection[Status]) -> bool:
        """Says whether a sound process exits with this status after its tests ended so."""
        return status == 0 or (status == 1 and not FAILING.isdisjoint(ends))

    def obstacle(self, id: str) -> str | None:
        """Returns what keeps a test from running, now that its turn has come."""
        return None

    def matched_nothing(self, selector: str) -> UsageError:
        return UsageError(
            f"{self.suite.place}: include {selector!r} matches no test of {self.suite.name}; "
            "correct or remove it"
        )

    def select_by_globs(
        self, tests: Sequence[Test], include: Iterable[str], exclude: Iterable[str]
    ) -> list[Test]:
        chosen, idle = match_globs(tests, include, exclude)
        if idle and not self.suite.optional:
            raise self.matched_nothing(idle[0])
        if idle and not chosen:
            nothing = Outcome("skipped", "no test matches this filter", began=False)
            return [Test(":".join(idle), nothing)]
        self.stale_patterns = idle
        return chosen
