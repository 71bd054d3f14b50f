"""Runs programs on the ranks, and launches these anew whenever a program has ended them."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace

from ringcheck.bench.builtin.engine import Engine
from ringcheck.bench.setup import EngineSetup
from ringcheck.check.areas import SUITE
from ringcheck.check.failure import Failure
from ringcheck.model.bench.collectives import NO_OP
from ringcheck.model.bench.dtypes import DTYPES
from ringcheck.model.bench.engine import Operation
from ringcheck.model.check.messages import Damage, ProgramRan, RunProgram, Usage
from ringcheck.model.check.offer import Offer
from ringcheck.model.check.program import Program
from ringcheck.model.launch.environment import changed_env
from ringcheck.model.run.findings import Finding
from ringcheck.process.clock import awake_time
from ringcheck.programs.dialects import dialect_of
from ringcheck.programs.script import Dialect
from ringcheck.runner.rank_group import START_UP, RankError
from ringcheck.runner.runner import Runner

_START_SECONDS = 180
_MIN_TIMEOUT, _MIN_HASTY_TIMEOUT = 10, 1.5
_MIN_BYTES_PER_SECOND = 20e6  # below which a large call counts as hung
_SHARED_SPLITS = "NCCL_COMM_SPLIT_SHARE_RESOURCES"
_MOVES, _REDUCES = ("broadcast", NO_OP), ("all_reduce", "sum")
# A leak that goes on would exhaust the machine, so ranks that have grown by this much are replaced.
_MAX_GROWTH = Usage(heap=1 << 30, mapped=16 << 30, gpu=8 << 30, descriptors=400, threads=400)


@dataclass(frozen=True)
class Outcome:
    seconds: float
    failures: Sequence[Failure]  # the first of each step, or one that ended the launch
    declined: frozenset[int] = frozenset()
    usage: dict[tuple[int, ...], Sequence[Usage]] = field(default_factory=dict)  # by ranks


class Session:
    """A `RankError` that it lets through is about a launch, and not about a program."""

    dialect: Dialect
    offer: Offer
    engine: Engine  # the latest

    def __init__(self, runner: Runner, setup: EngineSetup, timeout: float | None) -> None:
        self.launch_seconds = 0.0
        self.heap_is_visible = True
        self.has_declined_a_window = False
        self._runner, self.setup, self._timeout = runner, setup, timeout
        self._launch = AsyncExitStack()
        self._ranks = 0  # that are running
        self._first_usage: list[Usage] = []
        self._failed_shutdown: RankError | None = None  # of an earlier launch

    @property
    def is_running(self) -> bool:
        return bool(self._ranks)

    async def start(self, ranks: int, *, examine_hangs: bool = False) -> None:
        """Ends the ranks that are running, and starts new ones."""
        try:
            await self._shut_down()
        except RankError as error:
            self._failed_shutdown = self._failed_shutdown or error
        began, setup = awake_time(), self.setup.with_ranks(ranks)
        self.engine = engine = Engine(
            self._runner, setup, _START_SECONDS, examine_hangs=examine_hangs
        )
        probes = [Operation(name, dtype, op) for name, op in (_MOVES, _REDUCES) for dtype in DTYPES]
        functions = dialect_of(setup.engine).functions
        await self._launch.enter_async_context(engine.start(probes, (), functions, SUITE))
        self._ranks, self._first_usage = ranks, []
        replies = await self._ask(RunProgram(Program(ranks=ranks), engine.functions), START_UP)
        self.heap_is_visible = all(reply.heap_is_visible for reply in replies)
        self.launch_seconds = max(self.launch_seconds, awake_time() - began)
        self.dialect = dialect_of(setup.engine, engine.functions)
        offer = self.dialect.offer(self.setup.ranks_per_process)
        if offer.aborts and changed_env(setup.env).get(_SHARED_SPLITS, "0") != "0":
            why = f"with {_SHARED_SPLITS}, aborting a split aborts its parent too"
            offer = replace(offer, aborts=False, lacks={**offer.lacks, "abort": why})
        lacking = [probe for probe in probes if probe.id in engine.unsupported]
        unknown = {probe.dtype for probe in lacking if probe.op == NO_OP}
        self.offer = replace(
            offer,
            dtypes=tuple(dtype for dtype in offer.dtypes if dtype not in unknown),
            unreducible=frozenset(probe.dtype for probe in lacking),
        )

    async def run(
        self, program: Program, *, keep: bool = False, usage_samples: int = 0, hasty: bool = False
    ) -> Outcome:
        """`keep` keeps the communicators. `hasty` sees a hang soon, and so may see a false one."""
        if self._ranks != program.ranks:
            await self.start(program.ranks)
        request, began = RunProgram(program, None, keep, usage_samples), awake_time()
        try:
            replies = await self._ask(request, "the program", self._time_limit(program, hasty))
        except RankError as error:
            return Outcome(awake_time() - began, [Failure(error.kind, error.ranks, error=error)])
        group = self.engine.group
        outcome = Outcome(
            awake_time() - began,
            _first_of_each_step([damage for reply in replies for damage in reply.damage]),
            frozenset(step for reply in replies for step in reply.declined),
            {group.ranks_of(process): reply.usage for process, reply in enumerate(replies)},
        )
        self.has_declined_a_window |= bool(outcome.declined)
        if usage_samples and self._has_outgrown(replies):
            await self.abandon()
        return outcome

    async def finish(self) -> list[Finding]:
        """Shuts the library down, and returns what its logs say. Raises if any shutdown failed."""
        findings = await self._shut_down()
        if self._failed_shutdown:
            raise self._failed_shutdown
        return findings

    async def _shut_down(self) -> list[Finding]:
        if not self._ranks:
            return []
        limit = self._time_limit(Program(ranks=1), hasty=False)
        await self._ask(RunProgram(Program(ranks=self._ranks)), "shutdown", limit)
        self._ranks = 0
        async with self._launch:
            return await self.engine.finish(limit)

    async def abandon(self) -> None:
        self._ranks = 0
        await self._launch.aclose()

    async def _ask(
        self, request: RunProgram, doing: str, timeout: float | None = None
    ) -> list[ProgramRan]:
        try:
            return await self.engine.ask(request, ProgramRan, doing, timeout)
        except RankError:
            self._ranks = 0
            async with self._launch:  # which adds what the logs say to the error
                raise

    def _time_limit(self, program: Program, hasty: bool) -> float:
        """Start-up connects all ranks, so it tells how slow a step that is no hang can be."""
        limit = self._timeout or max(_MIN_TIMEOUT, 5 * self.launch_seconds)
        if hasty:
            limit = min(limit, max(_MIN_HASTY_TIMEOUT, self.launch_seconds))
        return round(limit + program.largest_step_bytes / _MIN_BYTES_PER_SECOND, 1)

    def _has_outgrown(self, replies: Sequence[ProgramRan]) -> bool:
        self._first_usage = self._first_usage or [reply.usage[0] for reply in replies]
        return any(
            now - first > most
            for start, reply in zip(self._first_usage, replies, strict=True)
            for first, now, most in zip(start, reply.usage[-1], _MAX_GROWTH, strict=True)
        )


def _first_of_each_step(damages: Sequence[Damage]) -> list[Failure]:
    failures = []
    for step in sorted({damage.step for damage in damages}):
        here = [damage for damage in damages if damage.step == step]
        first = min(here, key=lambda damage: (damage.call, -damage.rounds, damage.rank))
        ranks = (each.rank for each in here if (each.call, each.role) == (first.call, first.role))
        failures.append(Failure(first.role, tuple(sorted(ranks)), damage=first))
    return failures
