"""What a rule says about the lines that it knows."""

from dataclasses import dataclass
from enum import Enum, IntEnum, auto

# For `leads_to`: a job on several hosts stopped in its first collective.
FIRST_CONTACT = "first_contact"


class Depth(IntEnum):
    """How near a message is to the root of a failure."""

    ROOT = auto()  # the kernel or the hardware says why, which the program cannot know
    CAUSE = auto()  # the message says why
    FAULT = auto()  # something broke here, for a reason that the message does not give
    LINK = auto()  # something broke here, at the other end, or in between
    SYMPTOM = auto()  # something broke elsewhere
    EXIT = auto()  # only that it ended badly
    CLUE = auto()  # healthy jobs print it too, so it counts only for what it `leads_to`
    HARMLESS = auto()


class Blame(Enum):
    """Whom a message shows to be at fault."""

    RANK = auto()  # the rank that printed it
    HOST = auto()  # the host that printed it
    PEER = auto()  # the other end of a connection
    NAMED = auto()  # those that it names; a launcher or a witness printed it
    NOBODY = auto()  # it is about the whole job, or only a symptom


@dataclass(frozen=True, eq=False)
class Rule:
    """A known message.

    The message and the advice may use the groups of `pattern`. Some names of groups have a
    meaning: `rank`, `rank2`, `ranks`, `host`, `pid`, `local_rank` and `bus` name those at fault,
    and `peer` is the other end. The number in `errno` is shown in words.
    """

    code: str
    signs: tuple[str, ...]  # the line holds one of these, which begin and end with whole words
    message: str
    advice: str
    pattern: str = ""  # the line also matches this
    depth: Depth = Depth.CAUSE
    blames: Blame = Blame.NOBODY
    fatal: bool = False  # no launch survives it, so a passing table beside it is another's
    at_info: bool = False  # some version logs it as INFO; each such sign slows reading
    above: int = 0  # `pattern` also sees this many lines above, and `below` lines below
    below: int = 0
    quotes: bool = False  # it stands for many messages, and each is a finding of its own
    family: str = ""  # one finding is made for each family; by default, for each code
    # These hold codes or families.
    leads_to: tuple[str, ...] = ()  # where one of them would come first, this is its cause
    follows: tuple[str, ...] = ()  # after a failure among them, this says nothing
    unless: tuple[str, ...] = ()  # beside one of them, this says nothing

    @property
    def topic(self) -> str:
        return self.family or self.code


class NcclSign(str):
    """A sign from NCCL's source, which benchmarks/nccl_rules.py looks for there."""


def nccl(*signs: str) -> tuple[str, ...]:
    return tuple(map(NcclSign, signs))
