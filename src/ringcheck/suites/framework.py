"""What the engine asks of a test framework."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Protocol

from ringcheck.model.errors import UsageError
from ringcheck.model.launch.command import Command
from ringcheck.suites.globs import match_globs
from ringcheck.suites.suite import Suite, Test
from ringcheck.suites.watch import Watch


@dataclass(frozen=True)
class Answer:
    output: bytes
    folder: Path


class Ask(Protocol):
    async def __call__(
        self, command: Callable[[Path], Command], *, any_status: bool = False
    ) -> Answer:
        """Runs a command, given as a function of a scratch folder. Raises `ListingError`."""


class Follower(Protocol):
    """Reads the live output of one process, and tells a `Watch` what it shows."""

    def feed(self, chunk: bytes) -> None: ...

    def close(self, status: int | None) -> None:
        """The process has ended."""


class Framework(ABC):
    """The adapter for one suite. Its commands lack the suite's and the lease's variables."""

    letter: ClassVar[str]  # tags its workers' output
    failure_statuses: ClassVar[Sequence[int]] = (1,)  # how a process says that tests failed
    batches: ClassVar[bool] = True  # whether one process can run many tests
    # For a rank that cannot wait by itself: a pattern for the output after which it is held.
    hold_after: ClassVar[str | None] = None

    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        self.leave_out: set[str] = set()  # files that a listing must not load

    @abstractmethod
    async def list_tests(self, ask: Ask) -> list[Test]:
        """The tests that the suite's `include` and `exclude` leave."""

    @abstractmethod
    def command(self, ids: Sequence[str], seed: int, folder: Path) -> Command:
        """Runs these tests, in an order that the arguments fix.

        Only a framework that `batches` has the folder to itself.
        """

    @abstractmethod
    def follow(self, watch: Watch, folder: Path) -> Follower: ...

    @abstractmethod
    def rerun(self, id: str) -> Command:
        """Runs one test without ringcheck."""

    def obstacle(self, id: str) -> str | None:
        """What keeps a test from running, now that its turn has come."""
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
        if idle:
            raise self.matched_nothing(idle[0])
        return chosen
