"""The instructions that one rank follows. The engine interprets them, and a reproducer prints them.

Both thus make the very same calls. An instruction names either a function of the library, or a
helper that the engine and the reproducer's template each provide.
"""

from typing import NamedTuple, Protocol

from ringcheck.model.check.offer import Offer
from ringcheck.model.check.program import Program, Step
from ringcheck.programs.layout import Conventions, Layout

WORLD = "comm[0]"


class Address(NamedTuple):
    offset: int  # in the step's memory


class Reference(NamedTuple):
    variable: str


class Numbers(NamedTuple):
    """An array that lives as long as the step."""

    type: str  # as C spells it
    items: tuple[int, ...]


# A string is a constant of the library's header, or a variable.
Argument = int | str | Address | Reference | Numbers


class Instruction(NamedTuple):
    name: str
    arguments: tuple[Argument, ...] = ()
    is_helper: bool = False


def call(function: str, *arguments: Argument) -> Instruction:
    return Instruction(function, arguments)


def helper(name: str, *arguments: Argument) -> Instruction:
    return Instruction(name, arguments, is_helper=True)


class Phase(NamedTuple):
    """All ranks have the same phases. A process with several takes them through each in turn."""

    instructions: list[Instruction]
    joint: bool = False  # they wait for other ranks, so such a process must make one group of them


class StepScript(NamedTuple):
    setup: list[Phase]
    body: list[Phase]  # for each repeat, after the buffers are filled and before they are compared
    teardown: list[Phase]


class Dialect(Protocol):
    """How one interface spells a program."""

    conventions: Conventions
    functions: tuple[str, ...]  # all that it may call
    template: str  # of its reproducers

    def offer(self, ranks_per_process: int) -> Offer:
        """Returns what the library can be asked."""

    def create(self, program: Program, index: int, rank: int) -> list[Phase]:
        """Makes the communicator with that index."""

    def destroy(self, program: Program, index: int, rank: int) -> list[Phase]: ...

    def step(self, step: Step, layout: Layout) -> StepScript: ...

    def between_rounds(self) -> list[Phase]:
        """Keeps a rank from running ahead, since its waiting messages would look like a leak."""


def membership(program: Program, index: int, rank: int) -> tuple[int, int] | None:
    """Returns the colour and key that give a rank its place in a split, if it has one."""
    communicator = program.communicator(index)
    for color, group in enumerate(communicator.groups):
        if rank in group:  # equal keys must keep the old order
            return color, group.index(rank) if communicator.is_reordered else 0
    return None
