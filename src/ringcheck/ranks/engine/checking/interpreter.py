"""Takes the ranks of one process through a program, and checks their memory after every step."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, get_args

from msgspec.structs import replace

from ringcheck.model.check.messages import Damage, ProgramRan, Role, RunProgram, Usage
from ringcheck.model.check.program import Program, Step
from ringcheck.programs.layout import Layout, lay_out
from ringcheck.programs.nccl import GROUP_END, GROUP_START
from ringcheck.programs.script import Dialect, Phase, StepScript
from ringcheck.ranks.engine.backend import EngineError
from ringcheck.ranks.engine.checking import memory
from ringcheck.ranks.engine.checking.rank import ScriptedRank
from ringcheck.ranks.engine.checking.usage import heap_is_visible, measure_usage
from ringcheck.ranks.engine.tracker import Tracker

_REPORT_SECONDS = 0.2
_ROLES = get_args(Role)


class _Prepared(NamedTuple):
    """A step, with a layout and a script for each rank of the process."""

    step: Step
    layouts: list[Layout]
    scripts: list[StepScript]


class Interpreter:
    def __init__(
        self,
        dialect: Dialect,
        ranks: Sequence[ScriptedRank],
        tracker: Tracker,
        report_progress: Callable[[], None],
    ) -> None:
        self._dialect, self._ranks, self._tracker = dialect, ranks, tracker
        self._report_progress, self._reported = report_progress, time.monotonic()
        self._heap_is_visible = heap_is_visible()
        self._owner = Program(ranks=1)  # of the communicators that exist now
        self._damage: dict[tuple[int, int], Damage] = {}  # by step and rank
        self._declined: set[int] = set()

    def run(self, request: RunProgram) -> ProgramRan:
        program, samples = request.program, request.usage_samples
        self._damage, self._declined, self._reported = {}, set(), time.monotonic()
        steps = [self._prepare(program, step) for step in program.steps]
        usage: list[Usage] = []
        for _ in range(samples or 1):
            for round in range(program.rounds):
                self._create_communicators(program)
                for number, prepared in enumerate(steps):
                    try:
                        self._run_step(number, prepared, round, checks=not samples)
                    except EngineError as error:
                        error.step = number
                        raise
                if program.renews_communicators:
                    self._destroy_communicators()
                if samples:
                    self._follow([self._dialect.between_rounds()] * len(self._ranks))
            if samples:
                usage.append(measure_usage(sum(rank.gpu_bytes() for rank in self._ranks)))
        if not request.keep_communicators:
            self._destroy_communicators()
        damage, declined = tuple(self._damage.values()), tuple(self._declined)
        return ProgramRan(damage, tuple(usage), declined, self._heap_is_visible)

    def _prepare(self, program: Program, step: Step) -> _Prepared:
        conventions = self._dialect.conventions
        layouts = [lay_out(program, step, rank.number, conventions) for rank in self._ranks]
        return _Prepared(step, layouts, [self._dialect.step(step, layout) for layout in layouts])

    def _create_communicators(self, program: Program) -> None:
        if program.communicators != self._owner.communicators:
            self._destroy_communicators()
            self._owner = program
            for index in range(1, len(program.communicators) + 1):
                self._follow(self._dialect.create(program, index, r.number) for r in self._ranks)

    def _destroy_communicators(self) -> None:
        owner, self._owner = self._owner, Program(ranks=1)
        for index in range(1, len(owner.communicators) + 1):
            self._follow(self._dialect.destroy(owner, index, r.number) for r in self._ranks)

    def _run_step(self, number: int, prepared: _Prepared, round: int, *, checks: bool) -> None:
        step, layouts, scripts = prepared
        self._follow(script.setup for script in scripts)
        members = (r for r, layout in zip(self._ranks, layouts, strict=True) if any(layout.calls))
        if step.memory == "window" and not all(r.variables["window"].value for r in members):
            self._declined.add(number)
        unharmed = list(zip(self._ranks, layouts, strict=True)) if checks else []
        for repeat in range(step.repeats):
            self._tracker.mark("filling its buffers")
            for rank, layout in zip(self._ranks, layouts, strict=True) if checks else ():
                self._fill(rank, layout, repeat)
            self._follow(script.body for script in scripts)
            self._tracker.mark("checking values")
            unharmed = [each for each in unharmed if self._compare(*each, number, repeat, round)]
        self._follow(script.teardown for script in scripts)
        for rank in self._ranks:
            rank.arrays.clear()

    def _follow(self, scripts: Iterable[list[Phase]]) -> None:
        """Takes a list of phases for each rank."""
        ranks, tracker = self._ranks, self._tracker
        for phases in zip(*scripts, strict=True):
            tracker.mark("between calls")
            is_group = len(ranks) > 1 and phases[0].joint
            if is_group:
                ranks[0].follow(GROUP_START)
            for rank, phase in zip(ranks, phases, strict=True):
                if len(ranks) > 1 and phase.instructions:
                    rank.select()
                for instruction in phase.instructions:
                    tracker.doing = _doing(instruction.name, instruction.is_helper)
                    rank.follow(instruction)
            if is_group:
                ranks[0].follow(GROUP_END)
            self._show_life()

    def _fill(self, rank: ScriptedRank, layout: Layout, repeat: int) -> None:
        base = rank.host_memory()
        for placed in filter(None, layout.calls):
            for span in placed.spans:
                memory.fill(base, span, repeat)
            self._show_life()

    def _compare(
        self, rank: ScriptedRank, layout: Layout, step: int, repeat: int, round: int
    ) -> bool:
        """Returns whether all is right. Only the first damage counts, as it may cause the rest."""
        base = rank.host_memory()
        for placed in filter(None, layout.calls):
            spans = (span for span in placed.spans if span.role != "consumed")
            if harmed := [span for span in spans if not memory.is_intact(base, span, repeat)]:
                if earlier := self._damage.get((step, rank.number)):
                    damage = replace(earlier, rounds=earlier.rounds + 1)
                else:
                    span = min(harmed, key=lambda span: _ROLES.index(span.role))
                    where = {"step": step, "call": placed.number, "rank": rank.number}
                    damage = replace(memory.examine(base, span, repeat, **where), first_round=round)
                self._damage[step, rank.number] = damage
                return False
            self._show_life()
        return True

    def _show_life(self) -> None:
        """A long program is no hang as long as it gets on."""
        if (now := time.monotonic()) - self._reported > _REPORT_SECONDS:
            self._reported = now
            self._report_progress()


def _doing(name: str, is_helper: bool) -> str:
    return "waiting for its calls to complete" if is_helper else f"in {name}"
