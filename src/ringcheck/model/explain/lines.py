"""Places in a file, and the pieces in which long files are read."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, count, repeat
from operator import not_
from typing import NamedTuple

from msgspec import Struct

from ringcheck.model.run.findings import Evidence

_MAX_QUOTED = 400
_LINES_AT_ONCE = 512

# What stands between a debug line's origin and its message. RCCL prints the same.
INFO_MARK = " NCCL INFO "
WARN_MARK = " NCCL WARN "


class Line(Struct, frozen=True, gc=False):
    number: int | None
    text: str | None = None

    @classmethod
    def quoting(cls, number: int, text: str) -> "Line":
        text = text.strip()
        return cls(number, text if len(text) <= _MAX_QUOTED else text[:_MAX_QUOTED] + "...")

    def evidence(self, path: str) -> Evidence:
        return Evidence(path, self.number, self.text)


class _Columns(NamedTuple):
    heads: list[str]
    marks: list[str]
    messages: list[str]
    distinct: dict[str, str]  # of the messages


@dataclass(frozen=True)
class Block:
    """Whole lines of a file, and the views of them that all readers share.

    Logs reach gigabytes and repeat themselves. The views are built without a Python step for
    each line, and let a reader look at each distinct origin and message once.
    """

    first: int  # the number of its first line
    text: str  # ends with a line break, unless the file ends without one

    @cached_property
    def lines(self) -> list[str]:
        lines = self.text.split("\n")
        return lines if lines[-1] else lines[:-1]

    @cached_property
    def _columns(self) -> _Columns:
        """Equal texts become one object while they are in the CPU's cache, and stay there."""
        found = _Columns([], [], [], {})
        known_heads: dict[str, str] = {}
        for start in range(0, len(self.lines), _LINES_AT_ONCE):
            lines = self.lines[start : start + _LINES_AT_ONCE]
            parts = list(chain.from_iterable(map(str.partition, lines, repeat(INFO_MARK))))
            heads, messages = parts[0::3], parts[2::3]
            found.heads.extend(map(known_heads.setdefault, heads, heads))
            found.marks.extend(parts[1::3])
            found.messages.extend(map(found.distinct.setdefault, messages, messages))
        return found

    @cached_property
    def heads(self) -> list[str]:
        """Of each line, what stands before the INFO mark; all of it, if it has none."""
        return self._columns.heads

    @cached_property
    def info_heads(self) -> dict[str, None]:
        """The distinct heads of INFO lines, in order."""
        return dict.fromkeys(compress(self.heads, self._columns.marks))

    @cached_property
    def messages(self) -> list[str]:
        """Of each line, what follows the INFO mark."""
        return self._columns.messages

    @cached_property
    def distinct_messages(self) -> Collection[str]:
        return self._columns.distinct

    @cached_property
    def others(self) -> list[int]:
        """The indices of the lines that are not INFO lines."""
        return list(compress(count(), map(not_, self._columns.marks)))

    @cached_property
    def shapes(self) -> list[bytes]:
        """The shape of each of the `others`."""
        return shape_of("\n".join(map(self.lines.__getitem__, self.others))).split(b"\n")

    @cached_property
    def distinct_shapes(self) -> set[bytes]:
        return set(self.shapes)

    @cached_property
    def _gist(self) -> bytes:
        return b"\n".join(self.distinct_shapes)

    @cached_property
    def vocabulary(self) -> bytes:
        """Short even where no two lines are alike, and so searched first."""
        return b" ".join(set(self._gist.split()))

    def mentions(self, words: str) -> bool:
        """Whether a line other than an INFO line may hold `words`. Quick, and blind to digits."""
        wanted = shape_of(words)
        return all(map(self.vocabulary.__contains__, wanted.split())) and wanted in self._gist

    def others_with(self, words: str) -> list[int]:
        lines = self.lines
        return [at for at in self.others if words in lines[at]] if self.mentions(words) else []


def places_of(wanted: Collection[str], texts: Iterable[str]) -> Iterator[int]:
    """The indices of the texts that are wanted."""
    return compress(count(), map(wanted.__contains__, texts if wanted else ()))


def shape_of(text: str) -> bytes:
    """Drops digits, hexadecimal ones too, so that lines which differ in an id become alike."""
    return text.encode(errors="replace").translate(None, b"0123456789abcdef")


def thread_in(head: str) -> str:
    """Returns the `host:pid:tid [device]` that a head ends in, without any prefix or time."""
    return head[head.rfind(" ", 0, -6) + 1 :]  # the last blank stands before the device
