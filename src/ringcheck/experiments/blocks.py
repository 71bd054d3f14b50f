"""Launches variants block by block: all at once and taking turns, or else one after the other."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from ringcheck.bench.builtin.plan import BuiltinBench
from ringcheck.bench.builtin.turns import CannotTakeTurnsError, Seat, Turns, rounds_for
from ringcheck.bench.plan import Bench
from ringcheck.experiments.outcome import Outcome, measure
from ringcheck.experiments.variant import Variant
from ringcheck.model.run.findings import Finding
from ringcheck.runner.runner import Runner

Rows = frozenset[tuple[str, int]]  # the case and the bytes of each


class Blocks:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.takes_turns: bool | None = None  # until the first block has shown it

    async def time(
        self, variants: Sequence[Variant], only_rows: Rows | None = None
    ) -> AsyncIterator[tuple[Variant, Outcome]]:
        """Yields one launch of each. Only the built-in engine can keep to `only_rows`."""
        benches = [_narrowed(variant.bench, only_rows) for variant in variants]
        if len(variants) > 1 and self.takes_turns is not False:
            try:
                outcomes = await self._try_turns(variants, benches)
            except CannotTakeTurnsError as error:
                self._give_up(error)
            else:
                self.takes_turns = True
                for pair in zip(variants, map(Variant.take, variants, outcomes), strict=True):
                    yield pair
                return
        for variant, bench in zip(variants, benches, strict=True):
            yield variant, variant.take(await measure(self._runner, bench, variant.name))

    async def _try_turns(
        self, variants: Sequence[Variant], benches: Sequence[Bench]
    ) -> list[Outcome]:
        """A failed start is put down to the other sides only if it happens again."""
        try:
            return await self._in_turns(variants, benches)
        except CannotTakeTurnsError as error:
            if not error.after_failure:
                raise
            side, message = error.side, f"it failed to start in one of two attempts: {error}"
        outcomes = await self._in_turns(variants, benches)
        outcomes[side] = outcomes[side].failed_by(Finding.of("program_failed", message))
        return outcomes

    async def _in_turns(
        self, variants: Sequence[Variant], benches: Sequence[Bench]
    ) -> list[Outcome]:
        cycles, rounds = benches[0].matrix.cycles, rounds_for(max(map(_count_rows, benches)))
        turns = Turns(len(benches), cycles, is_a_trial=not self.takes_turns, rounds=rounds)
        seated = [_seated(bench, Seat(turns, side)) for side, bench in enumerate(benches)]

        async def launch(side: int) -> Outcome:
            try:
                outcome = await measure(self._runner, seated[side], variants[side].name, side)
            except CannotTakeTurnsError as error:
                error.side = side
                raise
            turns.leave(side)  # not after an error, which ends all sides
            return outcome

        tasks = [asyncio.create_task(launch(side)) for side in range(len(seated))]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _give_up(self, error: CannotTakeTurnsError) -> None:
        self.takes_turns = False
        why = f"starting them together failed: {error}" if error.after_failure else error
        self._runner.report(
            Finding.of(
                "separate_launches",
                f"the sides are launched one after the other, which is noisier, because {why}",
                severity="warning" if error.after_failure else None,
            )
        )


def _seated(bench: Bench, seat: Seat) -> BuiltinBench:
    if not isinstance(bench, BuiltinBench):
        raise CannotTakeTurnsError("binaries cannot take turns")
    if bench.setup.launcher.queues:
        raise CannotTakeTurnsError("each would wait for hosts of its own; get an allocation first")
    setup = replace(bench.setup, launcher=bench.setup.launcher.side_by_side())
    return replace(bench, setup=setup, seat=seat)


def _count_rows(bench: Bench) -> int:
    if isinstance(bench, BuiltinBench) and bench.only_rows:
        return len(bench.only_rows)
    return len(bench.matrix.operations()) * len(bench.sizes)


def _narrowed(bench: Bench, rows: Rows | None) -> Bench:
    if rows is None or not isinstance(bench, BuiltinBench):
        return bench
    # The first launches had every size, and so have judged the floors.
    return replace(bench, only_rows=rows, matrix=replace(bench.matrix, floors=()))
