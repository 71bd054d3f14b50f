"""Invents programs that the library's manual allows. A seed decides them all, and their order."""

from collections.abc import Iterator, Sequence
from itertools import count, cycle
from random import Random
from typing import TypeVar, get_args

from ringcheck.check.counts import Counts
from ringcheck.model.check.calls import COLLECTIVES, TYPES
from ringcheck.model.check.offer import MAX_INT, Offer, may_mix_communicators, tidy
from ringcheck.model.check.program import (
    MAX_OFFSET,
    MAX_PERIOD,
    Call,
    Communicator,
    Completion,
    Program,
    Spacing,
    Step,
    Values,
)

_T = TypeVar("_T")

_CALLS_PER_PROGRAM = 24
_PROGRAMS_PER_TABLE = 400  # ranks keep the tables of values that they have drawn
_PROGRAMS_PER_HUGE_CALL = 200
_STEP_LENGTHS = {1: 30, 2: 25, 3: 18, 4: 12, 6: 8, 10: 5, 40: 1}
# Choices have a weight of 1 unless they stand here. What most users call gets the most attention.
_WEIGHTS = {
    "all_reduce": 4,
    "barrier": 0.25,
    "float": 3,
    "sum": 2,
    **dict.fromkeys(("band", "bor", "bxor", "land", "lor", "lxor", "maxloc", "minloc"), 0.15),
    "plain": 3,
    "graph": 0.4,
    "persistent": 0.4,
    "reused": 25,
    "fresh": 2,
}


class Generator:
    def __init__(self, offer: Offer, ranks: int, max_bytes: int, seed: int) -> None:
        self._offer, self._ranks, self._max_bytes = offer, ranks, max_bytes
        self._random = Random(seed)
        self._counts = Counts(self._random, max_bytes)
        self._reductions = offer.reductions(ranks)
        self._table = 0
        self._previous = Call(count=1)

    def programs(self) -> Iterator[tuple[Program, bool]]:
        """Yields each program, and whether the next one uses the same communicators."""
        numbers = count()
        for epoch, communicators in enumerate(self._communicators()):
            # Costly ones soon last for many programs, but a short run still sees some come and go.
            length = 3 if self._offer.cheap_communicators else 4 << min(3 * epoch, 6)
            for left in reversed(range(length)):
                number = next(numbers)
                if number % _PROGRAMS_PER_TABLE == 0:
                    self._table = self._random.getrandbits(32)
                is_huge = self._max_bytes > MAX_INT + 1 and number % _PROGRAMS_PER_HUGE_CALL == 10
                steps = self._huge_steps() if is_huge else self._steps(communicators)
                yield Program(ranks=self._ranks, communicators=communicators, steps=steps), left > 0

    def _communicators(self) -> Iterator[tuple[Communicator, ...]]:
        """Yields one of all ranks and a split, whose largest group takes each size in turn."""
        random, offer, everyone = self._random, self._offer, range(self._ranks)
        sizes = cycle([1, *random.sample(everyone[2:], len(everyone[2:]))])
        for epoch, origin in enumerate(cycle(offer.origins)):
            order = everyone if origin == "duplicate" else self._in_some_order(everyone)
            aborts_whole, aborts_split = (offer.aborts and epoch % 4 == turn for turn in (0, 2))
            whole = Communicator(groups=(tuple(order),), origin=origin, aborted=aborts_whole)
            if "split" not in offer.origins:
                yield (whole,)
                continue
            rest, size = random.sample(everyone, self._ranks), next(sizes)
            groups: list[tuple[int, ...]] = []
            while rest and not (groups and self._chance(0.1)):  # some ranks may be left out
                length = round(size ** random.random()) if groups else size
                groups.append(tuple(self._in_some_order(rest[:length])))
                del rest[:length]
            yield whole, Communicator(groups=tuple(groups), origin="split", aborted=aborts_split)

    def _steps(self, communicators: Sequence[Communicator]) -> tuple[Step, ...]:
        sizes = [self._ranks, *(communicator.size for communicator in communicators)]
        steps: list[Step] = []
        while sum(len(step.calls) for step in steps) < _CALLS_PER_PROGRAM:
            steps.append(self._step(sizes))
        return tuple(steps)

    def _step(self, sizes: Sequence[int]) -> Step:
        random, mode = self._random, self._pick(self._offer.modes)
        has_requests = mode in ("non_blocking", "persistent")
        step = Step(
            calls=(),
            mode=mode,
            completion=random.choice(get_args(Completion)) if has_requests else "wait",
            memory="reused" if mode == "graph" else self._pick(self._offer.memories),
            repeats=random.choice((2, 3))
            if self._chance(0.1) or mode in ("graph", "persistent")
            else 1,
        )
        mixes = may_mix_communicators(step) and self._chance(0.2)
        streams = self._offer.streams if mode != "graph" and not mixes and self._chance(0.3) else 1
        [length] = random.choices(list(_STEP_LENGTHS), list(_STEP_LENGTHS.values()))
        room, communicator = self._max_bytes, self._communicator(sizes)
        calls: list[Call] = []
        while len(calls) < length and room > 0:
            communicator = self._communicator(sizes) if mixes else communicator
            calls.append(call := self._call(step, communicator, sizes[communicator], streams, room))
            room -= call.count * _bytes_per_count(call.collective, call.dtype, sizes[communicator])
        return Step(
            calls=tuple(calls),
            mode=mode,
            completion=step.completion,
            memory=step.memory,
            repeats=step.repeats,
        )

    def _communicator(self, sizes: Sequence[int]) -> int:
        """The split gets more than its share, since its groups are checked side by side."""
        return self._random.choices(range(len(sizes)), (4, 1, 4)[: len(sizes)])[0]

    def _call(self, step: Step, communicator: int, size: int, streams: int, room: int) -> Call:
        """Often resembles the call before, which finds what a library remembers wrongly."""
        random, offer, previous = self._random, self._offer, self._previous
        resemblance = 0.75 if self._chance(0.3) else 0

        def pick(before: str, choices: Sequence[str]) -> str:
            return (
                before if self._chance(resemblance) and before in choices else self._pick(choices)
            )

        names = offer.collectives_in(step.mode, step.memory)
        collective = pick(previous.collective, [n for n in names if n != "send" or size > 1])
        op = pick(previous.op, offer.ops)
        reduces = COLLECTIVES[collective].reduces
        dtype = pick(previous.dtype, self._reductions[op] if reduces else offer.dtypes)
        bytes_per_count = _bytes_per_count(collective, dtype, size)
        same_count = self._chance(resemblance) and previous.count * bytes_per_count <= room
        is_shifted = self._chance(0.35)
        call = Call(
            collective=collective,
            dtype=dtype,
            op=op,
            count=previous.count if same_count else self._counts.draw(bytes_per_count, room, size),
            root=random.randrange(size),
            communicator=communicator,
            in_place=offer.can_be_in_place(collective, step.mode) and self._chance(0.3),
            input_offset=self._offset() if is_shifted else 0,
            output_offset=self._offset() if is_shifted else 0,
            uneven=random.getrandbits(16) if self._chance(0.8) else 0,
            spacing=random.choice(get_args(Spacing)),
            stream=random.randrange(streams),
            large_count_api=offer.large_count_api and self._chance(0.5),
            values=random.choice(get_args(Values)),
            seed=self._table,
            phase=random.randrange(MAX_PERIOD),
        )
        self._previous = tidy(call, size)
        return self._previous

    def _huge_steps(self) -> tuple[Step, ...]:
        """Returns one call whose buffer has more elements than an int can count."""
        offer, ranks = self._offer, self._ranks
        needs_blocks = offer.counts_are_int and not offer.large_count_api
        names = [
            name
            for name in offer.collectives
            if not COLLECTIVES[name].uneven and name not in ("barrier", "send")
            if COLLECTIVES[name].splits or not needs_blocks
        ]
        collective = self._pick(names)
        fitting = self._max_bytes // (MAX_INT + 2)
        dtype = self._pick([d for d in self._reductions["sum"] if TYPES[d].size <= fitting])
        blocks = ranks if COLLECTIVES[collective].splits else 1
        elements = self._counts.beyond_int(self._max_bytes // TYPES[dtype].size)
        call = Call(
            collective=collective,
            dtype=dtype,
            count=-(-elements // blocks),
            root=self._random.randrange(ranks),
            large_count_api=offer.large_count_api,
            values="precise",
        )
        step = Step(calls=(tidy(call, ranks),))
        return () if offer.objection(Program(ranks=ranks, steps=(step,))) else (step,)

    def _offset(self) -> int:
        return self._random.choice(
            (0, 1, self._random.randrange(16), self._random.randrange(MAX_OFFSET))
        )

    def _in_some_order(self, ranks: Sequence[int]) -> list[int]:
        return sorted(ranks) if self._chance(0.3) else self._random.sample(ranks, len(ranks))

    def _pick(self, choices: Sequence[_T]) -> _T:
        return self._random.choices(choices, [_WEIGHTS.get(str(each), 1) for each in choices])[0]

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability


def _bytes_per_count(collective: str, dtype: str, size: int) -> int:
    return TYPES[dtype].size * (size if COLLECTIVES[collective].splits else 1)
