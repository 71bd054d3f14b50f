"""What `check` and the processes of the engine say to each other, once these have connected."""

from typing import Literal, NamedTuple

from msgspec import Struct

from ringcheck.model.check.program import Program

# What a stretch of memory is to a call, in the order in which they are compared.
Role = Literal[
    "output",
    "input",
    "after_output",
    "before_output",
    "between_blocks",
    "unused_output",
    "after_input",
    "before_input",
    "barrier",  # whether another rank had left the barrier before this one entered it
]


class Usage(NamedTuple):
    """What one process holds."""

    heap: int
    mapped: int  # private memory, which includes the heap and the stacks of threads
    gpu: int
    descriptors: int
    threads: int


class Damage(Struct, frozen=True, kw_only=True):
    """The first stretch of one rank's memory that a step left other than it should."""

    step: int
    call: int
    rank: int
    role: Role
    length: int  # of the stretch: elements of data, or bytes of anything else
    first: int
    last: int
    wrong: int
    peer: int | None = None  # whose block it is, where there are several
    column: int = 0  # of the first wrong element in the call's data
    got: str = ""
    expected: str = ""
    unwritten: bool = False
    rounds: int = 1  # in which this step went wrong
    first_round: int = 0


class RunProgram(Struct, frozen=True, tag=True):
    program: Program
    functions: frozenset[str] | None = None  # that all ranks have; sent with the first program
    keep_communicators: bool = False  # for the next program, if it names the same
    # Checks no data, and instead runs all rounds this many times, noting the usage after each.
    usage_samples: int = 0


class ProgramRan(Struct, frozen=True, tag=True):
    damage: tuple[Damage, ...] = ()
    usage: tuple[Usage, ...] = ()
    declined: tuple[int, ...] = ()  # the steps for which the library chose to make no window
    heap_is_visible: bool = True
