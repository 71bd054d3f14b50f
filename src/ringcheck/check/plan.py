"""The plans of `check`: a search, or the replay of one saved program."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ringcheck.bench.builtin.engine import engine_command
from ringcheck.bench.builtin.memory import largest_message
from ringcheck.bench.setup import EngineSetup
from ringcheck.check.areas import AREAS, HUGE_COUNTS, area_of
from ringcheck.check.excuses import Excuses
from ringcheck.check.faults import Found
from ringcheck.check.investigate import diagnose
from ringcheck.check.leaks import find_leak
from ringcheck.check.recorder import NO_WINDOW, Recorder
from ringcheck.check.search import Search
from ringcheck.check.session import Session
from ringcheck.model.check.offer import MAX_INT, Offer
from ringcheck.model.check.program import SavedProgram
from ringcheck.model.check.summary import CheckSummary
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.environment import EnvChanges
from ringcheck.model.launch.machine import Gpu
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import format_size
from ringcheck.process.clock import awake_time
from ringcheck.programs.words import describe_program
from ringcheck.results.layout import MAX_FAULTS
from ringcheck.runner.plan import Description, Preview
from ringcheck.runner.rank_group import RankError
from ringcheck.runner.runner import Runner

_DEFAULT_MAX_BYTES = 32 << 20
_GPU_COPIES = 3  # of a benchmark's buffers: those that are reused, with room to grow, and new ones


@dataclass(frozen=True)
class _Check(ABC):
    setup: EngineSetup
    timeout: float | None
    excuses: Excuses
    gpus: Sequence[Gpu]  # of this machine
    env: EnvChanges  # what the user changed

    @abstractmethod
    def _settings(self) -> dict[str, Any]: ...

    @abstractmethod
    def _areas(self) -> Sequence[str]: ...

    @abstractmethod
    async def _work(self, runner: Runner, session: Session, recorder: Recorder) -> None:
        """Has the recorder end the cases, even if it is interrupted."""

    def describe(self) -> Description:
        setup = self.setup
        settings = {
            "engine": setup.engine,
            "ranks": setup.ranks,
            "ranks_per_process": setup.ranks_per_process,
            "launcher": setup.launcher.name,
        }
        return Description("check", settings | self._settings(), self.gpus, self.env)

    async def preview(self, runner: Runner) -> Preview:
        setup = self.setup
        launched = setup.launcher.wrap(engine_command(setup.env), setup.placement)
        cases = (f"case     {area}" for area in self._areas())
        commands = (f"command  {command.shell_line()}" for command in launched)
        return Preview([*setup.lines(), *cases, *commands])

    async def run(self, runner: Runner) -> None:
        settings = self._settings()
        start = CheckSummary(
            seed=settings.get("seed"),
            ranks=self.setup.ranks,
            planned_seconds=settings.get("seconds", 0),
        )
        session = Session(runner, self.setup, self.timeout)
        recorder = Recorder(runner, session, start, self.excuses)
        recorder.plan(self._areas())
        try:
            await session.start(self.setup.ranks)
            for finding in self._warnings(session):
                runner.report(finding)
            await self._work(runner, session, recorder)
            findings = await session.finish()
        except RankError as error:
            findings = error.findings
        finally:
            await session.abandon()
        for finding in findings:
            runner.report(finding)

    def _warnings(self, session: Session) -> Iterator[Finding]:
        yield from session.engine.warnings
        if not session.heap_is_visible:
            yield Finding.of("heap_not_visible", "small leaks of host memory cannot be seen")

    def _room(self, session: Session) -> tuple[int, str]:
        """Returns the size of the largest call that fits, and why in words."""
        engine, copies = session.engine, _GPU_COPIES if self.setup.on_gpu else 1
        return largest_message(self.setup, engine.hellos, engine.connected, copies)


@dataclass(frozen=True)
class SearchPlan(_Check):
    seconds: float
    seed: int
    max_bytes: int | None

    def _settings(self) -> dict[str, Any]:
        return {"seconds": self.seconds, "seed": self.seed, "max_bytes": self.max_bytes}

    def _areas(self) -> Sequence[str]:
        return AREAS

    async def _work(self, runner: Runner, session: Session, recorder: Recorder) -> None:
        max_bytes, (room, why) = self.max_bytes or _DEFAULT_MAX_BYTES, self._room(session)
        if max_bytes > room and (self.max_bytes or not room):
            raise UsageError(
                f"calls of {format_size(max_bytes)} do not fit: {why}; lower --max-bytes"
            )
        if max_bytes > room:
            runner.report(Finding.of("sizes_reduced", f"the calls are smaller than usual: {why}"))
        search = Search(session, recorder, self.excuses, self.seconds, self.seed)
        try:
            await search.run(self.setup.ranks, min(max_bytes, room))
        finally:
            recorder.end(search.elapsed, self._lacks(max_bytes, session.offer))
        if search.is_full:
            message = f"the search ended at {MAX_FAULTS} faults, and more may have gone unlisted"
            runner.report(Finding.of("too_many_faults", message))
        elif not session.is_running:  # a library can fail in its shutdown too
            await session.start(self.setup.ranks)

    def _lacks(self, max_bytes: int, offer: Offer) -> dict[str, str]:
        lacks = dict(offer.lacks)
        if max_bytes <= MAX_INT + 1:
            lacks[HUGE_COUNTS] = "counts beyond 2^31 need a --max-bytes above 2G"
        elif self.setup.ranks == 1 and offer.counts_are_int and not offer.large_count_api:
            lacks[HUGE_COUNTS] = "on one rank they need the large-count functions of MPI 4"
        if self.setup.ranks == 1:
            lacks["roots"] = "one rank is the only root"
        return lacks


@dataclass(frozen=True)
class ReplayPlan(_Check):
    saved: SavedProgram

    def _settings(self) -> dict[str, Any]:
        return {"replay": describe_program(self.saved.program)}

    def _areas(self) -> Sequence[str]:
        return [area_of(self.saved.program, is_leak=self.saved.leaks)]

    async def _work(self, runner: Runner, session: Session, recorder: Recorder) -> None:
        program, (room, why) = self.saved.program, self._room(session)
        if objection := session.offer.objection(program):
            raise UsageError(f"--replay: the program cannot run: {objection}")
        if (size := program.largest_step_bytes) > room:
            raise UsageError(f"--replay: calls of {format_size(size)} do not fit: {why}")
        began, [area] = awake_time(), self._areas()
        if self.saved.leaks:
            reading = await find_leak(session, program)
            program, failures = reading.program, [reading.failure] if reading.failure else []
        else:
            outcome = await session.run(program)
            recorder.count_calls(program, outcome)
            failures = list(outcome.failures)
        diagnoses = (diagnose(program, failure) for failure in failures)
        # Known failures come last, so that the limit drops no other.
        for number, diagnosis in enumerate(sorted(diagnoses, key=self.excuses.cover), 1):
            if number <= MAX_FAULTS:
                recorder.add_fault(Found(number, diagnosis, None), area)
        if not (failures or session.has_declined_a_window):
            if self.saved.leaks:
                recorder.count_reading(area, reading, 1)
            else:
                recorder.cover(area, program.rounds)
        recorder.end(
            awake_time() - began, {area: NO_WINDOW} if session.has_declined_a_window else {}
        )
