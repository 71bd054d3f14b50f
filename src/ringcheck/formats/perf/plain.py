"""What the readers of tables share whose rows are single lines under a header of column names."""

import re
from abc import ABC, abstractmethod

from ringcheck.formats.perf.announcements import tells_of_death
from ringcheck.formats.perf.draft import Draft, require_within_limits
from ringcheck.formats.prefixes import split_pieces
from ringcheck.model.bench.benchmarks import Row
from ringcheck.model.explain.invocations import Invocation
from ringcheck.model.explain.lines import Block, Line

# A call without data is listed at this size, as NVSHMEM lists it, since 0 bytes are not compared.
BARRIER_BYTES = 1
GB_PER_GIB = 2**30 / 1e9

_MAX_CHARACTERS = 1000
_MAX_LINES_BETWEEN_ROWS = 10_000
_ANY_HEADER = re.compile(r"\(us\)|\[usec\]|busbw|\(GB(?:/sec)?\)|\(MB/s\)|size \([Bb]ytes\)")


class PlainTableReader(ABC):
    """Offers each line to `_take`, and a line that it declines to `_take_row`."""

    signs: tuple[str, ...]  # outside a table, text without any of these is passed over

    def __init__(self, _path: str = "") -> None:
        self._drafts: list[Draft] = []
        self._columns: list[str] = []  # empty outside a table
        self._lead = 0  # words of a prefix that is not a known one
        self._size = -1  # of the row before
        self._rows = 0
        self._last_in_table = 0
        self._unended: int | None = None  # the last line, if the file may be cut within it

    @abstractmethod
    def _take(self, text: str, line: Line) -> bool:
        """Reads a line other than a row, whose blanks are single. Returns whether it knew it."""

    @abstractmethod
    def _take_row(self, words: list[str], line: Line) -> None:
        """Reads a line below a header. It may be another program's."""

    def feed_block(self, block: Block) -> None:
        if block.first - self._last_in_table > _MAX_LINES_BETWEEN_ROWS:
            self._columns = []
        if not (self._columns or any(map(block.mentions, self.signs))):
            return
        if not block.text.endswith("\n"):
            self._unended = block.first + len(block.lines) - 1
        for at in block.others:
            for _, text in split_pieces(block.lines[at][:_MAX_CHARACTERS]):
                self._read(block.first + at, text)
        require_within_limits(self._rows, len(self._drafts))

    def finish(self) -> list[Invocation]:
        return [draft.invocation() for draft in self._drafts]

    def _read(self, number: int, printed: str) -> None:
        words = printed.replace("|", " ").split()
        text, line = " ".join(words), Line.quoting(number, printed)
        if not words or self._take(text, line) or not self._drafts:
            return
        if tells_of_death(printed):
            self._drafts[-1].fail("a rank died, or was ended", line)
        elif _ANY_HEADER.search(text):  # the rows that follow are another program's
            self._columns = []
        elif self._columns and (cells := words[self._lead :]):
            self._take_row(cells, line)

    def _begin(self, start: Line, engine: str, name: str | None, has_footer: bool = False) -> Draft:
        self._drafts.append(Draft(start, engine, name, has_footer=has_footer))
        self._drafts[-1].last_line = start.number
        return self._drafts[-1]

    def _open_table(self, columns: list[str], before: str, line: Line) -> None:
        """`before` is what stood on the header's line in front of it."""
        self._columns, self._lead = columns, len(before.rstrip("# ").split())
        self._size, self._last_in_table = -1, line.number or 0

    def _add_row(self, row: Row, line: Line) -> None:
        self._drafts[-1].add_row(row, line.number, line.text)
        self._drafts[-1].last_line = self._last_in_table = line.number or 0
        self._rows, self._size = self._rows + 1, row.bytes

    def _cannot_read(self, words: list[str], line: Line) -> None:
        """Sizes grow, so a whole line that begins with a smaller number is another program's."""
        foreign = bool(words) and is_count(words[0]) and int(words[0]) <= self._size
        if not foreign or line.number == self._unended:
            self._drafts[-1].cannot_read(line)

    def _reject(self, words: list[str], line: Line) -> None:
        """Takes a line that is no whole row for a damaged one, unless it reads like a sentence."""
        if is_count(words[0]) and (
            line.number == self._unended or len(words) == 1 or re.match(r"\d", words[1])
        ):
            self._cannot_read(words, line)


def is_count(word: str) -> bool:
    return word.isascii() and word.isdigit() and len(word) <= 20


def is_figure(word: str, decimals: int) -> bool:
    """Whether it is a whole cell. One with fewer decimals than its program prints was cut."""
    return re.fullmatch(rf"-?(?:\d{{1,20}}\.\d{{{decimals},}}|nan|inf)", word) is not None


def snake_case(title: str) -> str:
    return "_".join(re.findall(r"[a-z0-9]+", title.lower()))
