"""Runs generated programs until the time is up, and between them looks for leaks."""

from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from random import Random

from msgspec.structs import replace

from ringcheck.check import edits
from ringcheck.check.areas import CALL_LEAKS, COMMUNICATOR_LEAKS
from ringcheck.check.excuses import Excuses
from ringcheck.check.failure import Failure
from ringcheck.check.faults import Faults
from ringcheck.check.generate import Generator
from ringcheck.check.investigate import Investigation
from ringcheck.check.leaks import find_leak
from ringcheck.check.recorder import Recorder
from ringcheck.check.session import Session
from ringcheck.model.check.program import Communicator, Program
from ringcheck.process.clock import awake_time
from ringcheck.results.layout import MAX_FAULTS

_Probe = Callable[[Program], Awaitable[None]]

_LONG_PROBE_SHARE = 0.02  # of the time so far, which one reading for a rare leak may take
_MAX_LONG_PROBE_SECONDS = 5
_MAX_PROBED_BYTES = 256 << 20
_MIN_SPARE_SECONDS = 30
_REMEMBERED_PROGRAMS = 3


class Search:
    def __init__(
        self, session: Session, recorder: Recorder, excuses: Excuses, seconds: float, seed: int
    ) -> None:
        self._session, self._recorder, self._seconds, self._seed = session, recorder, seconds, seed
        self._faults = Faults(excuses)
        self._random = Random(seed)  # apart from the generator's, which the clock must not steer
        self._began = awake_time()  # and moved on by the time that shrinking took
        # For failures that turn out to be no new fault. With no limit, a search might never end.
        self._spare_seconds = max(seconds, _MIN_SPARE_SECONDS)
        self._recent: deque[Program] = deque(maxlen=_REMEMBERED_PROGRAMS)
        self._shares: dict[_Probe, float] = {  # of the time
            self._probe_calls: 0.15,
            self._probe_communicators: 0.07,
            self._probe_calls_at_length: 0.05,
        }
        self._spent = dict.fromkeys(self._shares, 0.0)

    @property
    def elapsed(self) -> float:
        return awake_time() - self._began

    async def run(self, ranks: int, max_bytes: int) -> None:
        generator = Generator(self._session.offer, ranks, max_bytes, self._seed)
        for program, keep in generator.programs():
            await self._check(program, keep)
            for probe, share in self._shares.items():
                is_due = self._spent[probe] <= share * self.elapsed and not self._is_over
                if is_due and program.largest_step_bytes <= _MAX_PROBED_BYTES:
                    await self._take_turn(probe, program)
            self._recorder.advance(self.elapsed)
            if self._is_over:
                return

    async def _take_turn(self, probe: _Probe, program: Program) -> None:
        """What a probe takes beyond its share of the whole search comes on top of that."""
        before = self.elapsed
        await probe(program)
        self._spent[probe] += self.elapsed - before
        self._began += max(self._spent[probe] - self._shares[probe] * self._seconds, 0)

    @property
    def _is_over(self) -> bool:
        return self.elapsed >= self._seconds or self.is_full

    @property
    def is_full(self) -> bool:
        """Whether it takes no more faults."""
        return len(self._faults.found) >= MAX_FAULTS

    async def _check(self, program: Program, keep: bool) -> None:
        program = self._faults.without_known(program)
        outcome = await self._session.run(program, keep=keep)
        self._recorder.count(program, outcome)
        for failure in outcome.failures:
            await self._investigate(program, failure)
        self._recent.append(program)

    async def _probe_calls(self, program: Program, min_seconds: float = 0) -> None:
        """Keeps to one communicator, so that slow calls on another do not limit the rounds."""
        program = self._faults.without_known(program, for_leaks=True)
        if used := sorted({site.call.communicator for site in program.sites()}):
            chosen = self._random.choice(used)
            program = edits.keep_calls(program, lambda site: site.call.communicator == chosen)
            calls = sum(site.step.repeats for site in program.sites())
            covering = 0 if program.is_alone(chosen) else calls
            await self._probe(program, CALL_LEAKS, covering, min_seconds)

    async def _probe_calls_at_length(self, program: Program) -> None:
        seconds = min(_LONG_PROBE_SHARE * self.elapsed, _MAX_LONG_PROBE_SECONDS)
        await self._probe_calls(program, seconds)

    async def _probe_communicators(self, program: Program) -> None:
        """Makes a call on each, since a library may put off its work until the first.

        Where communicators are costly there is time for one probe, so it gets the usual kinds too.
        """
        if program.communicators and not self._recorder.has_covered(COMMUNICATOR_LEAKS):
            everyone = tuple(range(program.ranks))
            for origin in (each for each in self._session.offer.origins if each != "split"):
                usual = Communicator(groups=(everyone,), origin=origin)
                program = edits.with_communicator(program, usual)
        program = self._faults.without_known(program, for_leaks=True)
        sites = enumerate(program.sites())
        last_calls = {site.call.communicator: at for at, site in sites if site.communicator}
        if made := len(program.communicators):
            steps = edits.keep_at(program, last_calls.values()).steps
            program = replace(program, steps=steps, renews_communicators=True)
            await self._probe(program, COMMUNICATOR_LEAKS, made)

    async def _probe(self, program: Program, area: str, calls: int, min_seconds: float = 0) -> None:
        reading = await find_leak(self._session, program, min_seconds)
        if reading.failure:
            await self._investigate(reading.program, reading.failure)
        else:
            self._recorder.count_reading(area, reading, calls)
        self._recent.append(reading.program)

    async def _investigate(self, program: Program, failure: Failure) -> None:
        if self.is_full or self._faults.is_met_again(program, failure):
            return
        if failure.error and not (program.steps or program.communicators):
            raise failure.error  # all calls were left out, so there is nothing to shrink
        others = await self._shrink(program, failure, tuple(self._recent))
        # These are mostly the same fault in another guise, but a run must not pass on that guess.
        followed: set[str] = set()
        while others and not (self._faults.fail_the_run or self.is_full):
            program, failure = others.pop(0)
            if failure.symptom not in followed and not self._faults.is_met_again(program, failure):
                followed.add(failure.symptom)
                others += await self._shrink(program, failure)

    async def _shrink(
        self, program: Program, failure: Failure, earlier: Sequence[Program] = ()
    ) -> list[tuple[Program, Failure]]:
        """Records the fault if it is new. Returns the failures that it may not explain."""
        began, investigation = awake_time(), Investigation(self._session, program, failure, earlier)
        with self._recorder.investigating(program, failure, self.elapsed):
            found = await self._faults.investigate(investigation)
            took = awake_time() - began
            free = took if found else min(took, self._spare_seconds)
            self._spare_seconds -= 0 if found else free
            self._began += free
            if found:
                self._recorder.add_fault(found)
        return list(investigation.unexplained.values())
