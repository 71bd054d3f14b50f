"""Reduces a failing program to a small one that fails in the same way.

An attempt that passes is quick, while one that crashes or hangs costs a launch. So every pass tries
its smallest candidates first, and takes the first that fails.
"""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial, reduce
from itertools import combinations, takewhile
from typing import Any, get_args

from msgspec.structs import replace

from ringcheck.check import edits
from ringcheck.check.failure import Failure
from ringcheck.model.check.calls import COLLECTIVES, OPS, TYPES
from ringcheck.model.check.offer import Offer
from ringcheck.model.check.program import (
    MAX_PERIOD,
    Call,
    Communicator,
    Memory,
    Mode,
    Program,
    Values,
)
from ringcheck.process.clock import awake_time

# Returns the failure if the program fails in the way that is being shrunk.
Attempt = Callable[[Program], Awaitable[Failure | None]]

_PLAIN_CALL = Call(count=1)
_CALL_SWITCHES = (
    *("in_place", "input_offset", "output_offset", "root", "uneven", "spacing"),
    *("stream", "large_count_api", "values"),
)
_SWITCHES: list[Callable[[Program], Program]] = [
    *(partial(edits.set_in_calls, **{name: getattr(_PLAIN_CALL, name)}) for name in _CALL_SWITCHES),
    partial(edits.set_in_steps, mode="plain"),
    partial(edits.set_in_steps, completion="wait"),
    partial(edits.set_in_steps, memory="reused"),
    partial(edits.set_in_steps, repeats=1),
    partial(replace, renews_communicators=False),
    lambda program: edits.on_the_world(program) if program.steps else program,
]
_CHOICES: dict[str, Iterable[Any]] = {
    "collective": COLLECTIVES,
    "op": OPS,
    "dtype": TYPES,
    "values": get_args(Values),
}
_SHORT_PERIODS = (7, 31, 127)


class Shrinker:
    """`program` and `failure` are the smallest so far. It stops trying at the deadline."""

    def __init__(
        self, program: Program, failure: Failure, attempt: Attempt, offer: Offer, deadline: float
    ) -> None:
        self.program, self.failure = program, failure
        self._attempt, self._offer, self._deadline = attempt, offer, deadline
        self._tried: set[Program] = set()

    async def take_first(self, candidates: Iterable[Program]) -> bool:
        """Returns whether one of the candidates failed, and so became the program."""
        for candidate in takewhile(lambda _: awake_time() < self._deadline, candidates):
            if candidate not in self._tried and not self._offer.objection(candidate):
                self._tried.add(candidate)
                if failure := await self._attempt(candidate):
                    self.program, self.failure = candidate, failure
                    return True
        return False

    async def shrink(self) -> None:
        self._tried.add(self.program)
        while await self.take_first(_with_fewer_calls(self.program)):
            continue
        await self.take_first(_with_few_switches(self.program))
        # What a call is comes before its count, at which one value may be right by chance.
        while True:
            before = self.program
            for candidates in (_simpler_surroundings, _simpler_calls, self._smaller_counts):
                while await self.take_first(candidates(self.program)):
                    continue
            if self.program == before:
                break
        await self.take_first(self._with_less_data(self.program))

    def _smaller_counts(self, program: Program) -> Iterator[Program]:
        calls = [site.call for site in program.sites()]
        if len(calls) == 1:
            yield self._beginning_at_the_damage(edits.set_in_calls(program, count=1))
        for position in _positions(program):
            count = max(call.count for call in calls) if position is None else calls[position].count
            for smaller in _counts_below(count):
                cap = partial(_capped, most=smaller)
                yield edits.edit_calls(program, cap, position)

    def _with_less_data(self, program: Program) -> Iterator[Program]:
        """A reproducer lists one period of each buffer."""
        for period in _SHORT_PERIODS:
            yield edits.set_in_calls(self._beginning_at_the_damage(program), period=period)

    def _beginning_at_the_damage(self, program: Program) -> Program:
        column = self.failure.damage.column if self.failure.damage else 0
        return edits.edit_calls(
            program, lambda call: replace(call, phase=(call.phase + column) % MAX_PERIOD)
        )


def excerpts(program: Program, culprit: int | None) -> Iterator[Program]:
    """Yields ever larger parts of a program, around the call that went wrong if that is known."""
    total = sum(len(step.calls) for step in program.steps)
    if culprit is None:
        yield from (replace(program, steps=(), communicators=(c,)) for c in program.communicators)
    for length in (1, 2, 4, 16, 40):
        if culprit is None:
            starts: Iterable[int] = range(0, total - length + 1, max(length // 2, 1))
        else:  # a later call of its step may have done the damage
            starts = (culprit - length + 1, culprit - length // 2, culprit)
        yield from (edits.only(program, range(start, start + length)) for start in starts)
    yield program


def _with_fewer_calls(program: Program) -> Iterator[Program]:
    everything = range(sum(len(step.calls) for step in program.steps))
    if program.steps:
        yield edits.without_idle_communicators(program)
    length = len(everything) // 2
    while length:
        for start in everything[::length]:
            yield edits.only(program, [*everything[:start], *everything[start + length :]])
        length //= 2


def _with_few_switches(program: Program) -> Iterator[Program]:
    """Most faults need no more than two of the things that a call happens to do."""
    in_use = [switch for switch in _SWITCHES if switch(program) != program]
    for kept in range(3):
        for turned_off in combinations(in_use, max(len(in_use) - kept, 0)):
            yield reduce(lambda result, switch: switch(result), turned_off, program)


def _simpler_surroundings(program: Program) -> Iterator[Program]:
    yield from (switch(program) for switch in _SWITCHES)
    for step in program.steps:
        yield from (edits.set_in_steps(program, mode=m) for m in _before(step.mode, get_args(Mode)))
        memories = _before(step.memory, get_args(Memory))
        yield from (edits.set_in_steps(program, memory=memory) for memory in memories)
        yield from (edits.set_in_steps(program, repeats=n) for n in range(2, min(step.repeats, 3)))
    for index, communicator in enumerate(program.communicators):
        for simpler in _simpler_communicators(communicator, program.ranks):
            communicators = list(program.communicators)
            communicators[index] = simpler
            yield edits.set_in_calls(replace(program, communicators=tuple(communicators)))


def _simpler_communicators(communicator: Communicator, ranks: int) -> Iterator[Communicator]:
    everyone = tuple(range(ranks))
    shapes = [
        Communicator(groups=(everyone,)),
        *(
            Communicator(groups=groups, origin="split")
            for groups in (
                (everyone,),
                tuple(zip(everyone)),
                ((0,),),
                (everyone[:2],),
                (everyone[::-1],),
            )
        ),
        *(Communicator(groups=(order,), origin="new") for order in (everyone, everyone[::-1])),
    ]
    yield replace(communicator, aborted=False)
    for shape in _before(replace(communicator, aborted=False), shapes):
        yield replace(shape, aborted=communicator.aborted)
    if replace(communicator, aborted=False) not in shapes:
        yield from (replace(communicator, groups=(group,)) for group in communicator.groups)
        yield replace(communicator, groups=tuple(tuple(sorted(g)) for g in communicator.groups))


def _simpler_calls(program: Program) -> Iterator[Program]:
    calls = [site.call for site in program.sites()]
    for position in _positions(program):
        call, edit = calls[position or 0], partial(edits.set_in_calls, program, position)
        for name in _CALL_SWITCHES:
            yield edit(**{name: getattr(_PLAIN_CALL, name)})
        for name in ("input_offset", "output_offset", "root", "stream"):
            yield from (
                edit(**{name: n}) for n in (1, 2, 3, 4, 8, 16, 32) if n < getattr(call, name)
            )
        edited = calls if position is None else [call]
        for changes in _simpler_choices(call):
            if any(getattr(c, name) != getattr(call, name) for c in edited for name in changes):
                continue  # only what the calls have in common is changed in all
            simpler = replace(call, **changes)
            for count in _like_counts(call, simpler, program.size(call.communicator)):
                yield edit(**changes, count=count)


def _simpler_choices(call: Call) -> Iterator[dict[str, Any]]:
    if call.op != _PLAIN_CALL.op and call.dtype != _PLAIN_CALL.dtype:  # some only go together
        yield {"op": _PLAIN_CALL.op, "dtype": _PLAIN_CALL.dtype}
    for name, choices in _CHOICES.items():
        yield from ({name: choice} for choice in _before(getattr(call, name), choices))


def _like_counts(call: Call, simpler: Call, ranks: int) -> list[int]:
    """Returns counts that keep the elements or the bytes, and one that holds all values."""
    if call.count == 0:
        return [0]
    old, new = (
        TYPES[each.dtype].size * (ranks if COLLECTIVES[each.collective].splits else 1)
        for each in (call, simpler)
    )
    same_bytes = [-(-call.count * old // new), (call.count - 1) * old // new + 1]
    return [call.count, *same_bytes, max(call.count, MAX_PERIOD)]


def _counts_below(count: int) -> Iterator[int]:
    """An empty call is a special case, so 1 is the simplest count."""
    edges = ((1 << n) + step for n in range(3, count.bit_length() + 1) for step in (-1, 0, 1))
    yield from (each for each in (*range(1, 7), *edges) if each < count or each == 1)
    yield from (count - (1 << n) for n in reversed(range(count.bit_length() - 1)))


def _capped(call: Call, most: int) -> Call:
    return replace(call, count=min(call.count, most) or 1)


def _positions(program: Program) -> list[int | None]:
    """Returns None for all calls at once, then each call's position where there are several."""
    total = sum(len(step.calls) for step in program.steps)
    return [None, *range(total)] if total > 1 else [None] * total


def _before(choice: Any, choices: Iterable[Any]) -> Iterator[Any]:
    return takewhile(lambda other: other != choice, choices)
