"""The smallest failing programs of a check, call by call, with the memory that they damaged."""

from dataclasses import dataclass
from itertools import count

from ringcheck.model.check.messages import Damage, Role
from ringcheck.model.check.program import Site
from ringcheck.model.check.summary import Fault
from ringcheck.model.units import counted
from ringcheck.programs.words import call_words, describe_communicator, step_words

_MAX_CALLS = 24
_STRETCHES: dict[Role, str] = {
    "output": "the output",
    "input": "the input",
    "after_output": "the memory after the output",
    "before_output": "the memory before the output",
    "between_blocks": "the memory between the blocks",
    "unused_output": "an output that is to get nothing",
    "after_input": "the memory after the input",
    "before_input": "the memory before the input",
}


@dataclass(frozen=True)
class Strip:
    """A stretch of memory. Its damage lies from `start` for `width`, in percent."""

    length: int
    caption: str
    start: float
    width: float
    is_solid: bool  # nothing in between is right


@dataclass(frozen=True)
class Line:
    number: int
    collective: str
    facts: list[str]
    is_damaged: bool


@dataclass(frozen=True)
class Listing:
    communicators: list[str]
    steps: list[tuple[list[str], list[Line]]]  # how each issues its calls, and those
    more_calls: int
    strip: Strip | None


def listing(fault: Fault) -> Listing | None:
    """Returns None for a program that this release cannot word: a record may come from anyone."""
    try:
        return _listing(fault)
    except (LookupError, ValueError, ZeroDivisionError):
        return None


def _listing(fault: Fault) -> Listing:
    program, damage, numbers = fault.program, fault.damage, count(1)
    damaged = (damage.step, damage.call) if damage else None
    steps = []
    for at, step in enumerate(program.steps):
        lines = []
        for place, call in enumerate(step.calls):
            if (number := next(numbers)) <= _MAX_CALLS:
                collective, *facts = call_words(Site(program, step, call))
                lines.append(Line(number, collective, facts, (at, place) == damaged))
        steps += [(step_words(step), lines)] if lines else []
    return Listing(
        communicators=list(map(describe_communicator, program.communicators)),
        steps=steps,
        more_calls=max(next(numbers) - 1 - _MAX_CALLS, 0),
        strip=_strip(damage)
        if damage and damage.role in _STRETCHES and damage.length > 1
        else None,
    )


def _strip(damage: Damage) -> Strip:
    is_data = damage.role in ("output", "input")
    block = "" if damage.peer is None else f"block {damage.peer} of "
    whole = counted(damage.length, "element" if is_data else "byte")
    how = "not written" if damage.unwritten else "wrong" if damage.role == "output" else "changed"
    span = damage.last - damage.first + 1
    at = f", at {damage.first:,}" + (f" to {damage.last:,}" if span > 1 else "")
    place = f"Rank {damage.rank}, {block}{_STRETCHES[damage.role]}"
    return Strip(
        damage.length,
        f"{place}: {damage.wrong:,} of {whole} {how}{at}",
        start=100 * damage.first / damage.length,
        width=100 * span / damage.length,
        is_solid=damage.wrong == span,
    )
