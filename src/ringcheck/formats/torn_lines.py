"""Makes sense of debug lines that processes wrote into each other.

Ranks that share an output flush it in the middle of lines. The end of one line then follows the
start of another, and a piece of a host's name, or junk in front of it, looks like another host.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ringcheck.model.explain.lines import INFO_MARK, Block

_MAX_NAMES = 20_000
_RARE = 4  # times fewer lines than the name that it is a piece of
_INIT_LINE = re.compile(r".{0,400}? - Init (?:START|COMPLETE)")
# Stands for a message that was cut off, and tells that the name after it may have junk in front.
GLUED = "\ufffd"


class Sighting(NamedTuple):
    """A host's name as a line has it."""

    name: str
    pid: str
    glued: bool  # other output ends right in front of it


def one_message_per_line(block: Block) -> Block:
    """The block itself, unless some line has several INFO messages. Of those one is kept.

    That is the last, since nothing shows whether the others are whole, or else a whole Init line.
    """
    if INFO_MARK not in "\n".join(block.distinct_messages):
        return block
    lines = [
        _one_message(line) if INFO_MARK in message else line
        for line, message in zip(block.lines, block.messages, strict=True)
    ]
    return Block(block.first, "\n".join(lines) + "\n")


def _one_message(line: str) -> str:
    head, first, *later = line.split(INFO_MARK)
    if init := _INIT_LINE.match(first):
        return head + INFO_MARK + init[0]
    origin = [first, *later][-2].rsplit(" ", 2)[-2:]
    return f"{GLUED} {' '.join(origin)}{INFO_MARK}{later[-1]}"


class HostNames:
    """Tells the names of hosts from pieces of them, by how often and with which pids they come."""

    def __init__(self) -> None:
        self.torn = False  # whether any line has shown itself to be
        self._lines: Counter[str] = Counter()  # of each trusted name, as far as they were counted
        self._names_of_pid: dict[str, set[str]] = defaultdict(set)

    def __contains__(self, name: str) -> bool:
        return name in self._lines

    def learn(self, seen: Mapping[Sighting, int]) -> None:
        """Takes the sightings of a block with their numbers of lines, and trusts the sound ones."""
        lines: Counter[str] = Counter()
        pids = defaultdict(set)
        for each, count in seen.items():
            if not each.glued:
                lines[each.name] += count
                pids[each.name].add(each.pid)
        if len(self._names_of_pid) > _MAX_NAMES:
            self._names_of_pid.clear()
        for name, count in lines.most_common():
            if name not in self and self._is_piece(name, count, pids[name]):
                self.torn = True
            elif name in self or len(self._lines) < _MAX_NAMES:
                self._lines[name] += count
                for pid in pids[name]:
                    self._names_of_pid[pid].add(name)

    def host_of(self, seen: Sighting) -> str | None:
        if seen.name in self and not seen.glued:
            return seen.name
        of_pid = self._names_of_pid.get(seen.pid, set())
        endings = list(self._endings(seen.name))
        fitting = [name for name in endings if name in of_pid] or endings
        if fitting:
            return fitting[0]
        return next(iter(of_pid)) if len(of_pid) == 1 else None

    def _is_piece(self, name: str, lines: int, pids: Iterable[str]) -> bool:
        # Containers give the ranks of different hosts the same pid, so that alone shows nothing.
        same_pid = {other for pid in pids for other in self._names_of_pid.get(pid, ())}
        wholes = {other for other in same_pid if name.endswith(other) or other.endswith(name)}
        if self.torn and lines == 1:
            wholes.update(self._endings(name), (o for o in same_pid if o[-2:] == name[-2:]))
        return any(self._lines[other] > (1 if lines == 1 else _RARE * lines) for other in wholes)

    def _endings(self, name: str) -> Iterable[str]:
        """The trusted names in which it ends, the longest first."""
        return (name[at:] for at in range(len(name)) if name[at:] in self)
