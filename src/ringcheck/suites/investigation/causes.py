"""Chooses the failures to look into, and the trials that tell their causes apart."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from ringcheck.host.tools import find_program, program_dirs
from ringcheck.model.run.cases import FAILING, PASSING, Status
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import counted, first_few
from ringcheck.process.clock import awake_time
from ringcheck.runner.runner import Runner
from ringcheck.runner.slots import Slots
from ringcheck.suites.batches.backlog import Batch
from ringcheck.suites.batches.tally import Tally
from ringcheck.suites.following.output import Excerpt
from ringcheck.suites.following.watch import Results
from ringcheck.suites.investigation.failure import Failure, fewest
from ringcheck.suites.investigation.trials import Trials
from ringcheck.suites.suite import Outcome
from ringcheck.suites.waiting import all_of
from ringcheck.suites.wrapper import StackReader, prints_stack, unattended

_MIN_SECONDS = 60.0
_SHARE_OF_RUN = 0.5
_CONFIRMATIONS = 2  # a test that merely fails now and then must not get another one accused
_MAX_NAMED = 5
_REPLAY = "--replay repeats that process"


class Investigation:
    def __init__(self, runner: Runner, slots: Slots, limit: int) -> None:
        """`limit` is the number of failures to look into."""
        self._runner, self._limit = runner, limit
        self._trials = Trials(runner, slots)
        self._gdb = find_program("gdb", program_dirs(os.environ)) if limit else None
        self._began = awake_time()
        self._failures: dict[tuple[Tally, str], Failure] = {}
        self._to_rerun: dict[tuple[Tally, str], Failure] = {}  # with the suite's `rerun_env`
        self._as_declared: dict[object, asyncio.Future[dict[str, Outcome]]] = {}

    def note(self, batch: Batch, results: Results) -> None:
        """Takes the failures of a batch that has ended."""
        tally, reasons = batch.tally, set()
        for id, outcome in results.outcomes.items() if self._limit else ():
            # The fixture that a test requires will be gone.
            if outcome.status not in FAILING or tally.excuses(id) or tally.tests[id].requires:
                continue
            if not outcome.began and outcome.reason in reasons:  # one fault that many tests share
                continue
            reasons.add(outcome.reason)
            if tally.suite.rerun_env and not tally.retries:
                self._to_rerun.setdefault(
                    (tally, id), Failure(tally, id, outcome, batch.seed, [id])
                )
            if len(self._failures) < self._limit:
                failure = Failure.in_batch(batch, results, id)
                if failure.suspects or failure.family or self._lacks_stack(failure):
                    self._failures.setdefault((tally, id), failure)

    async def run(self) -> None:
        seconds = max(_MIN_SECONDS, _SHARE_OF_RUN * (awake_time() - self._began))
        await all_of(map(self._rerun_with_variables, self._to_rerun.values()))
        self._trials = replace(self._trials, deadline=awake_time() + seconds)
        await all_of(map(self._find_cause, self._failures.values()))

    async def _rerun_with_variables(self, failure: Failure) -> None:
        suite, output = failure.tally.suite, Excerpt()
        env = {**suite.env, **suite.rerun_env}
        outcomes = await self._trials.run(
            failure, [failure.id], lambda line: output.add(line + b"\n"), env=env
        )
        end = _status(failure, outcomes).replace("_", " ")
        heading = f"--- another run, with {', '.join(suite.rerun_env)} set for it: {end} ---"
        failure.tally.amend(failure.id, output=f"{heading}\n{output.text()}")

    async def _find_cause(self, failure: Failure) -> None:
        with suppress(asyncio.TimeoutError):
            if failure.suspects and await self._end_with(failure, []) in PASSING:
                if culprits := await self._find_culprits(failure):
                    await self._find_stack(failure, culprits)
            else:
                await self._find_stack(failure, [])
                await self._try_declared_order(failure)

    async def _end_with(self, failure: Failure, others: Sequence[str]) -> Status:
        return _status(failure, await self._trials.run(failure, failure.together_with(others)))

    async def _find_culprits(self, failure: Failure) -> list[str]:
        """Reports on a test that passes alone. Returns the tests with which it fails."""

        async def fails_with(others: Sequence[str]) -> bool:
            return await self._end_with(failure, others) in FAILING

        suspects = failure.suspects
        try:
            if is_steady := await fails_with(suspects):
                suspects = await fewest(suspects, fails_with)
            for _ in range(_CONFIRMATIONS):
                is_steady = is_steady and await fails_with(suspects) and not await fails_with([])
        except asyncio.TimeoutError:
            others = counted(len(suspects), "other test")
            what = f"it passes alone; there was no time to try the {others} of its process"
            self._conclude(failure, Finding.of("not_reproduced", what, advice=_REPLAY))
            return []
        if not is_steady:
            what = "it passes alone, and does not always fail after the same tests"
            self._conclude(failure, Finding.of("not_reproduced", what))
            return []
        ids = failure.together_with(suspects)
        how = "after" if ids[-1] == failure.id else "in one process with"
        what = f"it passes alone, but fails {how} {first_few(suspects, _MAX_NAMED)}"
        line = failure.tally.rerun_line(*ids, seed=failure.seed)
        advice = f"to see it again, run: {line}"
        self._conclude(failure, Finding.of("order_dependent", what, advice=advice), line)
        return suspects

    async def _try_declared_order(self, failure: Failure) -> None:
        """Reports on a test that fails alone, if it only relies on its neighbours."""
        for attempt in range(_CONFIRMATIONS) if failure.family else ():
            key = failure.tally, failure.group, attempt  # one trial answers for the whole group
            if key not in self._as_declared:
                trial = self._trials.run(failure, failure.family, order="declared")
                self._as_declared[key] = asyncio.ensure_future(trial)
            if _status(failure, await self._as_declared[key]) not in PASSING:
                return
        if failure.family and await self._end_with(failure, []) in FAILING:
            what = f"it fails alone, but passes when {failure.group} runs whole, in declared order"
            advice = "make it stand alone, or give --order declared --batch suite"
            self._conclude(failure, Finding.of("order_dependent", what, advice=advice))

    async def _find_stack(self, failure: Failure, others: Sequence[str]) -> None:
        if not self._lacks_stack(failure):
            return
        reader, gdb = StackReader(), unattended(str(self._gdb))
        await self._trials.run(
            failure, failure.together_with(others), reader.take_line, wrapper=gdb
        )
        if reader.lines:
            stack = "\n".join(["--- its stack, from another run under gdb ---", *reader.lines])
            failure.tally.amend(failure.id, output=stack)

    def _lacks_stack(self, failure: Failure) -> bool:
        has_one = prints_stack(failure.tally.suite.wrapper)
        return failure.outcome.status == "crashed" and self._gdb is not None and not has_one

    def _conclude(self, failure: Failure, finding: Finding, rerun: str | None = None) -> None:
        failure.tally.amend(failure.id, aside=finding.message, rerun=rerun)
        self._runner.report(finding.about(failure.id))


def _status(failure: Failure, outcomes: Mapping[str, Outcome]) -> Status:
    """An earlier test may have ended the process."""
    return outcomes[failure.id].status if failure.id in outcomes else "not_run"
