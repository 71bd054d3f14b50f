"""From one failure to a fault: makes it happen again, shrinks it, and tries it in a new launch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain

from msgspec.structs import replace

from ringcheck.check import edits
from ringcheck.check.failure import Failure
from ringcheck.check.leaks import find_leak
from ringcheck.check.session import Session
from ringcheck.check.shrink import Shrinker, excerpts
from ringcheck.model.check.program import Program
from ringcheck.model.check.summary import Recurrence
from ringcheck.process.clock import awake_time
from ringcheck.runner.rank_group import RankError

_SHRINK_SECONDS, _SHRINK_LAUNCHES = 20, 10  # together, the time for shrinking one fault
_TRIES = 10  # in which a fault must show every time, or else it comes and goes
_EXPECTED_FAILURES = 8  # so that an attempt misses one that comes and goes only once in 3,000
_MAX_REPEATING_SECONDS = 3
_REPETITIONS = (100, 3_000, 100_000)  # in calls


@dataclass(frozen=True)
class Diagnosis:
    program: Program
    failure: Failure
    recurrence: Recurrence
    failed: int = 1
    tries: int = 1


def diagnose(program: Program, failure: Failure) -> Diagnosis:
    """Says how often a program has failed in its rounds, and gives it enough to fail again."""
    tries = program.rounds
    if failure.is_leak:
        return Diagnosis(replace(program, rounds=failure.rounds), failure, "always")
    if failure.damage is None:
        return Diagnosis(program, failure, "always" if tries == 1 else "sometimes", 1, tries)
    failed = failure.damage.rounds
    if failed == tries:
        return Diagnosis(replace(program, rounds=1), failure, "always", failed, tries)
    if (failed, failure.damage.first_round) == (1, 0):
        return Diagnosis(replace(program, rounds=1), failure, "first_time", failed, tries)
    rounds = max(_EXPECTED_FAILURES * tries // failed, tries)
    return Diagnosis(replace(program, rounds=rounds), failure, "sometimes", failed, tries)


def where_it_showed(program: Program, failure: Failure) -> tuple[Program, Failure]:
    """Returns the call that was found damaged, or the whole program if no call was."""
    if not (damage := failure.damage):
        return program, failure
    call = edits.only(program, [edits.position_of(program, damage.step, damage.call)])
    return call, Failure(failure.symptom, failure.ranks, replace(damage, step=0, call=0))


class Investigation:
    """Call `shrink`, and for a fault that is new, `confirm`."""

    def __init__(
        self, session: Session, program: Program, failure: Failure, earlier: Sequence[Program] = ()
    ) -> None:
        """`earlier` ran just before, and the library may have kept something from their calls."""
        self._session, self._symptom = session, failure.symptom
        self._history = reduce(edits.joined, (*earlier, program))
        if damage := failure.damage:  # which says where in the history to look first
            step = damage.step + len(self._history.steps) - len(program.steps)
            program = self._history
            failure = Failure(failure.symptom, failure.ranks, replace(damage, step=step))
        self._first = Diagnosis(program, failure, "not_again", 0, 0)
        self.smallest = self._first
        self.isolated = program  # the calls at fault, as they were generated
        # By symptom: failures that the smallest program may not explain, with their programs.
        self.unexplained: dict[str, tuple[Program, Failure]] = {}
        self._seconds_per_round = 0.0  # of the latest attempt
        self._passed_rounds = 0
        self._deadline = self._new_deadline()

    def _new_deadline(self) -> float:
        return awake_time() + _SHRINK_SECONDS + _SHRINK_LAUNCHES * self._session.launch_seconds

    async def shrink(self) -> None:
        program, failure = self._first.program, self._first.failure
        damage = failure.damage
        culprit = edits.position_of(program, damage.step, damage.call) if damage else None
        offer, recurrence = self._session.offer, self._first.recurrence
        shrinker = Shrinker(program, failure, self._attempt, offer, self._deadline)
        suspect = (
            program if culprit is None else edits.only(program, range(culprit - 1, culprit + 1))
        )
        candidates = excerpts(program, culprit)
        if failure.error and failure.step is not None:
            step = replace(program, steps=(program.steps[failure.step],))
            candidates = chain((part for part in excerpts(step, None) if part.steps), candidates)
        if await shrinker.take_first(candidates):
            suspect, recurrence = shrinker.program, "always"
        if failure.is_leak and recurrence != "always":
            return
        if recurrence != "always" or (damage and not await self._fails_every_time(suspect)):
            if repeated := await self._repeat(suspect):
                shrinker = Shrinker(*repeated, self._attempt, offer, self._deadline)
                await shrinker.take_first(excerpts(shrinker.program, None))
                recurrence = "sometimes"
            else:
                alone = [] if culprit is None else [edits.only(program, [culprit])]
                shrinker = self._in_new_launches()
                if not await shrinker.take_first([*alone, program, self._history]):
                    return
                recurrence = "first_time"
        self.isolated = shrinker.program
        seen = where_it_showed(program, failure)
        if damage and where_it_showed(self.isolated, shrinker.failure)[0].steps != seen[0].steps:
            self.unexplained[self._symptom] = seen  # another call has failed in its place
        await shrinker.shrink()
        self.smallest = Diagnosis(shrinker.program, shrinker.failure, recurrence)

    async def confirm(self) -> Diagnosis:
        """Returns the smallest program that fails in a new launch, as its reproducer would."""
        smallest, first = self.smallest.program, self._first
        if self.smallest.recurrence == "sometimes" and first.failure.damage:
            # Its rounds were chosen for a longer program, which failed more often.
            smallest, _ = await self._repeat(smallest) or (smallest, None)
        diagnosis = None
        if self.smallest is not first:
            diagnosis = await self._on_fewest_ranks(smallest)
            if not (diagnosis or first.failure.is_leak):
                diagnosis = await self._with_lost_state(smallest)
        seen = where_it_showed(first.program, first.failure)
        return diagnosis or Diagnosis(*seen, "not_again", 0, self._passed_rounds)

    async def _on_fewest_ranks(self, smallest: Program) -> Diagnosis | None:
        groups = (group for each in smallest.communicators for group in each.groups)
        sizes = {1, 2, *map(len, groups)}
        for ranks in [*sorted(n for n in sizes if n < smallest.ranks)[:3], smallest.ranks]:
            try:
                await self._session.start(ranks, examine_hangs=self._symptom == "hung")
            except RankError:  # the user's arguments to the launcher may need all ranks
                if ranks == smallest.ranks:
                    raise
                continue
            program = edits.with_fewer_ranks(smallest, ranks)
            plainer = [edits.on_the_world(program)] if program.steps else []
            for candidate in dict.fromkeys([*plainer, program]):
                if diagnosis := await self._measure(candidate):
                    return diagnosis
        return None

    async def _with_lost_state(self, smallest: Program) -> Diagnosis | None:
        """The old process was in a state that took many calls, or calls that shrinking dropped."""
        repeated = await self._repeat(smallest)
        if repeated and (diagnosis := await self._measure(repeated[0], anew=True)):
            return diagnosis
        shrinker = self._in_new_launches()
        if not await shrinker.take_first([self.isolated, self._history]):
            return None
        await shrinker.shrink()
        return diagnose(shrinker.program, shrinker.failure)

    def _in_new_launches(self) -> Shrinker:
        """Returns a shrinker whose attempts leave nothing behind for the next."""
        attempt, first = partial(self._attempt, anew=True), self._first
        offer, deadline = self._session.offer, self._new_deadline()
        return Shrinker(first.program, first.failure, attempt, offer, deadline)

    async def _measure(self, program: Program, *, anew: bool = False) -> Diagnosis | None:
        """Returns how often the program fails, if it does."""
        if self._session.offer.objection(program):
            return None
        counts_rounds = self._first.failure.damage is not None
        tries = max(program.rounds, self._affordable(_TRIES)) if counts_rounds else program.rounds
        failure = await self._attempt(replace(program, rounds=tries), anew=anew, hasty=False)
        return diagnose(replace(program, rounds=tries), failure) if failure else None

    async def _fails_every_time(self, program: Program) -> bool:
        rounds = self._affordable(_TRIES)
        failure = await self._attempt(replace(program, rounds=rounds))
        return bool(failure and failure.damage and failure.damage.rounds == rounds)

    async def _repeat(self, program: Program) -> tuple[Program, Failure] | None:
        """Returns the program with enough rounds that it all but surely fails, if it ever does."""
        calls, rounds = max(sum(len(step.calls) for step in program.steps), 1), 1
        await self._attempt(replace(program, rounds=1))  # for its time
        for repetitions in _REPETITIONS:
            if (affordable := self._affordable(repetitions // calls)) <= rounds:
                break
            rounds = affordable
            if failure := await self._attempt(replace(program, rounds=rounds)):
                if failure.damage:
                    rounds = _EXPECTED_FAILURES * rounds // failure.damage.rounds
                    return replace(program, rounds=rounds), failure
                return replace(program, rounds=rounds * calls), failure  # for any one of its calls
        return None

    def _affordable(self, rounds: int) -> int:
        return max(1, min(rounds, int(_MAX_REPEATING_SECONDS / (self._seconds_per_round + 1e-6))))

    async def _attempt(
        self, program: Program, *, anew: bool = False, hasty: bool = True
    ) -> Failure | None:
        session, first = self._session, self._first.failure
        if anew:
            await session.start(program.ranks)
        if first.is_leak:
            reading = await find_leak(session, program)
            program, failures = reading.program, [reading.failure] if reading.failure else []
        else:
            # Unless a step is known to be at fault, ending the communicators may be.
            keep, hasty = first.step is not None, hasty and self._symptom == "hung"
            outcome = await session.run(program, keep=keep, hasty=hasty)
            if not any(failure.error for failure in outcome.failures):
                self._seconds_per_round = outcome.seconds / program.rounds
            self._passed_rounds += 0 if outcome.failures else program.rounds
            failures = list(outcome.failures)
        for failure in failures:
            if failure.symptom != self._symptom:
                self.unexplained.setdefault(failure.symptom, (program, failure))
        return next((failure for failure in failures if failure.symptom == self._symptom), None)
