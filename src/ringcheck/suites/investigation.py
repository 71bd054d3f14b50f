"""Runs failures again once all tests have ended, to find a stack or the test that breaks them.

Nothing that it finds changes a status: it only adds to the reason and the output of a case.
"""

import asyncio
import copy
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from dataclasses import replace as replace_suite
from typing import Any

from ringcheck.host.tools import find_program, program_dirs
from ringcheck.model.run.cases import FAILING, PASSING
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import counted
from ringcheck.process.clock import awake_time
from ringcheck.process.deadline import within
from ringcheck.process.lines import LineSplitter
from ringcheck.runner.runner import Runner
from ringcheck.runner.slots import Slots
from ringcheck.store.durations import Durations
from ringcheck.suites.batches.backlog import Batch
from ringcheck.suites.batches.pace import Pace
from ringcheck.suites.batches.run import Shared, run_batch
from ringcheck.suites.batches.tally import Tally
from ringcheck.suites.following.output import Excerpt
from ringcheck.suites.following.watch import Results
from ringcheck.suites.suite import Outcome
from ringcheck.suites.waiting import all_of
from ringcheck.suites.wrapper import StackReader, prints_stack, unattended

_MIN_SECONDS = 60.0
_SHARE_OF_RUN = 0.5
_CONFIRMATIONS = 2  # a test that merely fails now and then must not get another one accused
_MAX_NAMED = 5


@dataclass(frozen=True)
class _Failure:
    tally: Tally
    id: str
    outcome: Outcome
    seed: int
    process: Sequence[str]  # itself and the tests that may have harmed it, in their order

    @property
    def suspects(self) -> list[str]:
        return [id for id in self.process if id != self.id]

    def together_with(self, others: Sequence[str]) -> list[str]:
        wanted = {*others, self.id}
        return [id for id in self.process if id in wanted]


class Investigation:
    def __init__(self, runner: Runner, slots: Slots, limit: int) -> None:
        """`limit` is the number of failures to look into."""
        self._runner, self._slots, self._limit = runner, slots, limit
        self._gdb = find_program("gdb", program_dirs(os.environ)) if limit else None
        self._began = awake_time()
        self._deadline = 0.0
        self._failures: dict[tuple[Tally, str], _Failure] = {}
        self._to_rerun: dict[tuple[Tally, str], _Failure] = {}  # with the suite's `rerun_env`

    def note(self, batch: Batch, results: Results) -> None:
        """Takes the failures of a batch that has ended."""
        tally, causes = batch.tally, set()
        for id, outcome in results.outcomes.items() if self._limit else ():
            # Its fixture is gone by now, or it has been excused.
            if outcome.status not in FAILING or tally.tests[id].requires or tally.excuses(id):
                continue
            if not outcome.began and outcome.reason in causes:  # one fault that many tests share
                continue
            causes.add(outcome.reason)
            if tally.suite.rerun_env and not tally.retries:
                failure = _Failure(tally, id, outcome, batch.seed, [id])
                self._to_rerun.setdefault((tally, id), failure)
            if len(self._failures) < self._limit:
                failure = _Failure(tally, id, outcome, batch.seed, _company(tally, id, results))
                if failure.suspects or self._may_have_stack(failure) or _family(failure):
                    self._failures.setdefault((tally, id), failure)

    async def run(self) -> None:
        seconds = max(_MIN_SECONDS, _SHARE_OF_RUN * (awake_time() - self._began))
        self._deadline = awake_time() + seconds
        await all_of(map(self._look_into, self._failures.values()))
        await all_of(map(self._rerun_with_variables, self._to_rerun.values()))

    async def _look_into(self, failure: _Failure) -> None:
        with suppress(asyncio.TimeoutError):
            await self._find_cause(failure)

    async def _find_cause(self, failure: _Failure) -> None:
        alone = await self._try(failure, [failure.id]) if failure.suspects else failure.outcome
        if alone and alone.status in PASSING:
            if culprits := await self._find_culprits(failure):
                await self._find_stack(failure, failure.together_with(culprits))
        else:
            await self._find_stack(failure, [failure.id])
            await self._try_declared_order(failure)

    async def _find_culprits(self, failure: _Failure) -> list[str]:
        """Reports on a test that passes alone. Returns the tests with which it fails."""

        async def fails_with(others: Sequence[str]) -> bool:
            outcome = await self._try(failure, failure.together_with(others))
            return outcome is not None and outcome.status in FAILING

        suspects = failure.suspects
        try:
            is_steady = await fails_with(suspects)
            if is_steady:
                suspects = await _fewest(suspects, fails_with)
            for _ in range(_CONFIRMATIONS):
                is_steady = is_steady and await fails_with(suspects) and not await fails_with([])
        except asyncio.TimeoutError:
            others = counted(len(suspects), "test")
            self._conclude(failure, "not_reproduced", f"passes alone; time ran out to try {others}")
            return []
        if not is_steady:
            what = "passes alone, and does not always fail after the same tests"
            self._conclude(failure, "not_reproduced", what)
            return []
        ids = failure.together_with(suspects)
        how = "after" if ids[-1] == failure.id else "in one process with"
        what = f"passes alone, but fails {how} {_names(suspects)}"
        line = failure.tally.rerun_line(failure.id, ids, failure.seed)
        self._conclude(failure, "order_dependent", what, f"to see it again, run: {line}", line)
        return suspects

    async def _try_declared_order(self, failure: _Failure) -> None:
        """Reports on a test that fails alone, if it only relies on its neighbours."""
        if not (family := _family(failure)):
            return
        for _ in range(_CONFIRMATIONS):
            outcome = await self._try(failure, family, order="declared")
            if outcome is None or outcome.status not in PASSING:
                return
        alone = await self._try(failure, [failure.id])
        if alone and alone.status in FAILING:
            group = failure.tally.framework.group_of(failure.id)
            what = f"fails alone, but passes when all of {group} runs in the declared order"
            advice = "make it stand alone, or give --order declared --batch suite"
            self._conclude(failure, "order_dependent", what, advice)

    async def _find_stack(self, failure: _Failure, ids: Sequence[str]) -> None:
        if not self._may_have_stack(failure):
            return
        reader = StackReader()
        await self._try(failure, ids, reader.take_line, wrapper=unattended(str(self._gdb)))
        if reader.lines:
            stack = "\n".join(["--- its stack, from another run under gdb ---", *reader.lines])
            failure.tally.amend(failure.id, output=stack)

    def _may_have_stack(self, failure: _Failure) -> bool:
        has_one = prints_stack(failure.tally.suite.wrapper)
        return failure.outcome.status == "crashed" and self._gdb is not None and not has_one

    async def _rerun_with_variables(self, failure: _Failure) -> None:
        suite, lines = failure.tally.suite, Excerpt()
        env = {**suite.env, **suite.rerun_env}
        outcome = await self._run(
            failure, [failure.id], lambda line: lines.add(line + b"\n"), env=env
        )
        end = (outcome.status if outcome else "not_run").replace("_", " ")
        heading = f"--- another run, with its settings for {', '.join(suite.rerun_env)}: {end} ---"
        failure.tally.amend(failure.id, output=f"{heading}\n{lines.text()}")

    def _conclude(
        self,
        failure: _Failure,
        code: str,
        what: str,
        advice: str | None = None,
        rerun: str | None = None,
    ) -> None:
        failure.tally.amend(failure.id, aside=f"it {what}", rerun=rerun)
        self._runner.report(Finding.of(code, f"it {what}", advice=advice).about(failure.id))

    async def _try(
        self,
        failure: _Failure,
        ids: Sequence[str],
        on_line: Callable[[bytes], None] | None = None,
        **changes: Any,
    ) -> Outcome | None:
        """As `_run`, but raises `asyncio.TimeoutError` where the time left is not enough."""
        left, measured = self._deadline - awake_time(), failure.tally.pace.measured.tests
        if sum(measured.get(id, 0) for id in ids) >= left:
            raise asyncio.TimeoutError
        return await within(self._run(failure, ids, on_line, **changes), left)

    async def _run(
        self,
        failure: _Failure,
        ids: Sequence[str],
        on_line: Callable[[bytes], None] | None,
        **changes: Any,
    ) -> Outcome | None:
        """Runs these tests in one process of the changed suite. Returns how the failure ended."""
        framework = copy.copy(failure.tally.framework)
        framework.suite = replace_suite(framework.suite, **changes)
        tests = [failure.tally.tests[id] for id in ids]
        outcomes: dict[str, Outcome] = {}
        lines = LineSplitter(on_line or (lambda _: None))

        async def work(runner: Runner) -> None:
            runner.injection = self._runner.injection
            tally = Tally(runner, framework, tests, Pace(Durations()), retries=0)
            async with self._slots.turn(tests[0].needs) as lease, AsyncExitStack() as lingering:
                shared = Shared(runner, lambda _, chunk: lines(chunk), lingering)
                results = await run_batch(Batch(tally, tests, lease, failure.seed), shared)
                outcomes.update(results.outcomes)

        await self._runner.run_nested(work, "again")
        lines.flush()
        return outcomes.get(failure.id)


def _company(tally: Tally, id: str, results: Results) -> list[str]:
    """Returns a test and those that ran before it in its process.

    Python imports all files first, so one later test stands for each of the other files.
    """
    ran = [each for each, outcome in results.outcomes.items() if outcome.began or each == id]
    company = ran[: ran.index(id) + 1]
    if tally.framework.in_python:
        group_of = tally.framework.group_of
        present = set(map(group_of, company))
        later = {group_of(each): each for each in results.tests if group_of(each) not in present}
        company += later.values()
    return company


def _family(failure: _Failure) -> list[str]:
    """Returns the tests of its group in their declared order, unless it has just run like that."""
    tally = failure.tally
    if (group := tally.framework.group_of(failure.id)) is None:
        return []
    runnable = (id for id, test in tally.tests.items() if test.outcome is None)
    family = [id for id in runnable if tally.framework.group_of(id) == group]
    is_as_run = tally.suite.order == "declared" and tally.suite.batch == "suite"
    return [] if is_as_run or len(family) < 2 else family


async def _fewest(
    suspects: list[str], fails_with: Callable[[Sequence[str]], Awaitable[bool]]
) -> list[str]:
    """Returns suspects that cause the failure, and of which none can be left out."""
    size = len(suspects)
    while size > 1:
        size = (min(size, len(suspects)) + 1) // 2
        for chunk in [suspects[start : start + size] for start in range(0, len(suspects), size)]:
            left_out = set(chunk)
            rest = [id for id in suspects if id not in left_out]
            if rest and await fails_with(rest):
                suspects = rest
    return suspects


def _names(ids: Sequence[str]) -> str:
    more = f" and {len(ids) - _MAX_NAMED:,} more" if len(ids) > _MAX_NAMED else ""
    return ", ".join(ids[:_MAX_NAMED]) + more
