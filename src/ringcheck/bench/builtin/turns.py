"""Has several launches, all running, take turns at each row in short bursts.

Times drift over seconds, so bursts that lie milliseconds apart compare far better than launches
that follow each other. While one side measures, the ranks of the others sleep.
"""

import asyncio
import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from ringcheck.model.bench.engine import Core
from ringcheck.process.clock import awake_time

# A row. All sides go through the same ones in rising order, but may leave some out.
Stage = tuple[int, ...]

_SECONDS_PER_SIDE = 0.2  # at one size, over all cycles
_FEW_ROUNDS, _MANY_ROUNDS = 30, 100  # the most at one size, in a long and in a short sweep
_ROUNDS_PER_LAUNCH = 800
_START, _END = (-1,), (sys.maxsize,)  # at which the sides only meet


class CannotTakeTurnsError(Exception):
    """The sides cannot be running at the same time. Nothing has been measured."""

    def __init__(self, why: str, *, after_failure: bool = False) -> None:
        super().__init__(why)
        self.after_failure = after_failure
        self.side = 0  # that raised it


def rounds_for(rows: int) -> int:
    """Returns the most rounds at each size of a launch.

    More rounds steady a launch, but a long sweep gains more from having time for further launches.
    """
    return min(max(_ROUNDS_PER_LAUNCH // max(rows, 1), _FEW_ROUNDS), _MANY_ROUNDS)


class Turns:
    def __init__(
        self, sides: int, cycles: int, *, is_a_trial: bool, rounds: int = _FEW_ROUNDS
    ) -> None:
        """In a trial, a side that cannot start is put down to the presence of the others."""
        self.sides, self.is_a_trial = sides, is_a_trial
        self.is_last_round = False  # of the present stage
        # The time of each burst of the present stage, by whether it was in place and by side.
        self.seconds: dict[bool, dict[int, list[float]]] = {}
        self.cores: Sequence[Core | None] = ()  # of each process, in the latest burst of any side
        self._cycles, self._max_rounds = cycles, rounds
        self._present = list(range(sides))
        self._waiting: dict[int, tuple[Stage, asyncio.Future[bool]]] = {}
        self._stage: Stage | None = None
        self._order: Iterator[int] = iter(())
        self._rows = 0

    async def wait(self, side: int, stage: Stage) -> bool:
        """Ends a side's turn. Returns True at its next, or False when the stage has had enough."""
        future: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting[side] = stage, future
        self._advance()
        return await future

    def leave(self, side: int) -> None:
        self._present.remove(side)
        self._waiting.pop(side, None)
        self._advance()

    def _advance(self) -> None:
        if not self._present or len(self._waiting) < len(self._present):
            return
        stage = min(stage for stage, _ in self._waiting.values())
        due = [side for side in self._present if self._waiting[side][0] == stage]
        if stage != self._stage:
            self._stage, self.seconds = stage, {False: {}, True: {}}
            self._order = iter(()) if stage in (_START, _END) else self._rounds(due)
        chosen = next((side for side in self._order if side in due), None)
        for side in due if chosen is None else [chosen]:
            future = self._waiting.pop(side)[1]
            if not future.cancelled():
                future.set_result(chosen is not None)

    def _rounds(self, sides: Sequence[int]) -> Iterator[int]:
        """Yields mirrored pairs of rounds, so that drift and the cost of going first cancel."""
        deadline = awake_time() + len(sides) * _SECONDS_PER_SIDE / self._cycles
        self._rows += 1
        self.is_last_round = False
        pairs = max(self._max_rounds // self._cycles // 2, 1)
        for pair in range(pairs):
            first = (self._rows + pair) % len(sides)
            order = [*sides[first:], *sides[:first]]
            began = awake_time()
            yield from order
            now = awake_time()
            self.is_last_round = pair == pairs - 1 or now + (now - began) > deadline
            yield from reversed(order)
            if self.is_last_round:
                return


@dataclass(frozen=True)
class Seat:
    """One side's part in the turns."""

    turns: Turns
    side: int

    async def take_turns(self, stage: Stage) -> AsyncIterator[bool]:
        """Yields at each of this side's turns whether it is the last."""
        while await self.turns.wait(self.side, stage):
            yield self.turns.is_last_round

    def note(self, in_place: bool, seconds: float) -> None:
        self.turns.seconds[in_place].setdefault(self.side, []).append(seconds)

    def leave_cores(self, cores: Sequence[Core | None]) -> None:
        """A side whose ranks end up on one core must not slow the next side in the same way."""
        self.turns.cores = cores if len(set(cores)) == len(cores) else ()

    def typical_seconds(self, in_place: bool) -> float:
        """Returns this side's time at the stage that has just ended.

        A burst is held against those of its own round. Where the machine flips between two speeds,
        the sides' own medians would often fall on different ones.
        """
        by_side = self.turns.seconds[in_place]
        own = by_side[self.side]
        whole = (times for times in by_side.values() if len(times) == len(own))
        levels: list[float] = list(map(median, zip(*whole, strict=True)))
        shares = (time / level if level else 1 for time, level in zip(own, levels, strict=True))
        return median(levels) * median(shares)

    async def start_together(self) -> None:
        """Returns when all sides have come this far."""
        await self.turns.wait(self.side, _START)

    async def end_together(self) -> None:
        """Keeps a side's shutdown from disturbing the rows that only the others have."""
        await self.turns.wait(self.side, _END)
