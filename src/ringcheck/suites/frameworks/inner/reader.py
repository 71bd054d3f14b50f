"""What the readers of all frameworks have in common."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

from ringcheck.suites.following.output import MarkScanner

OUTSIDE_TESTS = "its set-up or tear-down"  # stands among the names of the failed tests


@dataclass
class Seen:
    """What the programs of one CTest test have said of their own tests."""

    failed: dict[str, None] = field(default_factory=dict)  # the names, in order
    passed: bool = False  # whether any test did
    why_skipped: str | None = None
    why_empty: str | None = None  # of a program that found no test to run


class Reader(ABC):
    marks: ClassVar[re.Pattern[bytes]]
    hints: ClassVar[tuple[bytes, ...]]  # one is in every mark, and is far quicker to look for

    def __init__(self, seen: Seen) -> None:
        self.seen = seen
        self._scanner = MarkScanner(self.marks, self.take_mark, self.take_text)

    def feed(self, lines: bytes) -> None:
        if any(hint in lines for hint in self.hints):
            self._scanner.feed(lines)
        else:
            self.take_text(lines)

    @abstractmethod
    def take_mark(self, mark: re.Match[bytes]) -> None: ...

    def take_text(self, text: bytes) -> None:  # noqa: B027 (optional)
        """Takes the output between two marks."""
