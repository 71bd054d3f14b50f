"""How far each rank of a job has come in each of its groups."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from ringcheck.model.explain.processes import Who
from ringcheck.model.run.findings import Evidence

WORLD = "0"  # PyTorch's name for the group of all ranks


class Call(NamedTuple):
    """What all ranks of a group must agree on."""

    name: str  # empty for sends and receives, which need not be alike
    size: str = ""  # in words; empty where ranks may differ in it

    def __str__(self) -> str:
        return f"{self.name} of {self.size}" if self.size else self.name or "a send or receive"


class Step(NamedTuple):
    """One call of one rank."""

    call: Call
    turn: int | None = None  # among the calls of that rank in all its groups
    code: str | None = None  # the line of the user's program that made it


class Transfer(NamedTuple):
    """A wait for one other rank, as in a send or a receive that has not finished."""

    sends: bool
    peer: int  # within the group
    step: Step


@dataclass
class Standing:
    """One rank in one group. Collectives go by their number in that group."""

    group: str
    evidence: Evidence
    role: str | None = None  # alike for the groups that ranks use for one purpose
    entered: int | None = None  # the last collective
    stuck: int | None = None  # the first that it has not finished
    shows_waits: bool = True  # if not, `stuck` has to be worked out from the other ranks
    steps: dict[int, Step] = field(default_factory=dict)  # the latest collectives
    transfers: tuple[Transfer, ...] = ()
    place: int | None = None  # among the members of the group, where they are not listed


@dataclass
class Dump:
    """What PyTorch's flight recorder held on one rank."""

    rank: int | None
    members: dict[str, tuple[int, ...]]  # of each group
    standings: list[Standing]
    version: str | None = None  # of the library


class LoggedCall(NamedTuple):
    """A `COLL` line of the library."""

    op_count: int  # a group of calls shares one, and some versions never raise it
    call: Call
    line: int
    text: str


@dataclass
class CallLog:
    """The calls of one process on one communicator."""

    who: Who
    handle: str
    size: int
    is_whole: bool  # all of its file was read
    latest: deque[LoggedCall]
    total: int = 0  # of its collectives in the part that was read
