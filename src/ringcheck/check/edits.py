"""Changes to a program that leave it in order."""

from collections.abc import Callable, Collection
from itertools import count
from typing import Any

from msgspec.structs import replace

from ringcheck.model.check.offer import tidy
from ringcheck.model.check.program import Call, Communicator, Program, Site, Step


def keep_calls(program: Program, is_kept: Callable[[Site], object]) -> Program:
    """Drops the other calls, but no communicator."""
    steps = (
        replace(step, calls=tuple(c for c in step.calls if is_kept(Site(program, step, c))))
        for step in program.steps
    )
    return replace(program, steps=tuple(step for step in steps if step.calls))


def only(program: Program, positions: Collection[int]) -> Program:
    """Keeps the calls at these positions, counted through all steps, and their communicators."""
    return without_idle_communicators(keep_at(program, positions))


def keep_at(program: Program, positions: Collection[int]) -> Program:
    numbers = count()
    return keep_calls(program, lambda _: next(numbers) in positions)


def joined(first: Program, second: Program) -> Program:
    """Returns a program with the steps of both."""
    communicators = tuple(dict.fromkeys((*second.communicators, *first.communicators)))
    indices = [0, *(1 + communicators.index(each) for each in first.communicators)]
    return replace(
        second,
        communicators=communicators,
        steps=_renumbered(first, indices.__getitem__) + second.steps,
    )


def with_communicator(program: Program, made: Communicator) -> Program:
    """Adds the communicator and a call on it, unless the program has it."""
    if made in program.communicators:
        return program
    step = Step(calls=(Call(count=1, communicator=len(program.communicators) + 1),))
    return replace(
        program, communicators=(*program.communicators, made), steps=(*program.steps, step)
    )


def position_of(program: Program, step: int, call: int) -> int:
    return sum(len(earlier.calls) for earlier in program.steps[:step]) + call


def edit_calls(
    program: Program, edit: Callable[[Call], Call], position: int | None = None
) -> Program:
    """Edits the call at one position, or all of them."""
    numbers = count()

    def edited(call: Call) -> Call:
        call = edit(call) if position in (next(numbers), None) else call
        return tidy(call, program.size(call.communicator))

    steps = (replace(step, calls=tuple(map(edited, step.calls))) for step in program.steps)
    return replace(program, steps=tuple(steps))


def set_in_calls(program: Program, position: int | None = None, **fields: Any) -> Program:
    return edit_calls(program, lambda call: replace(call, **fields), position)


def set_in_steps(program: Program, **fields: Any) -> Program:
    steps = [replace(step, **fields) for step in program.steps]
    no_requests = ("plain", "group", "graph")
    return replace(
        program,
        steps=tuple(replace(s, completion="wait") if s.mode in no_requests else s for s in steps),
    )


def without_idle_communicators(program: Program) -> Program:
    used = sorted({site.call.communicator for site in program.sites()} | {0})
    return replace(
        program,
        communicators=tuple(map(program.communicator, used[1:])),
        steps=_renumbered(program, used.index),
        renews_communicators=program.renews_communicators and len(used) > 1,
    )


def on_the_world(program: Program) -> Program:
    return without_idle_communicators(set_in_calls(program, communicator=0))


def with_fewer_ranks(program: Program, ranks: int) -> Program:
    """Takes the higher ranks out of the world and of every communicator."""
    communicators = []
    for communicator in program.communicators:
        groups = (tuple(rank for rank in group if rank < ranks) for group in communicator.groups)
        communicators.append(replace(communicator, groups=tuple(filter(None, groups)) or ((0,),)))
    return set_in_calls(replace(program, ranks=ranks, communicators=tuple(communicators)))


def _renumbered(program: Program, new_index: Callable[[int], int]) -> tuple[Step, ...]:
    return tuple(
        replace(s, calls=tuple(replace(c, communicator=new_index(c.communicator)) for c in s.calls))
        for s in program.steps
    )
