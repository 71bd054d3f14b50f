"""The faults that a search has found, each once however often it is met."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace

from ringcheck.check import edits
from ringcheck.check.failure import Failure
from ringcheck.check.identity import Trigger, signature, trigger_of
from ringcheck.check.investigate import Diagnosis, Investigation
from ringcheck.check.session import Session
from ringcheck.model.check.program import Program, Site

# A few calls that leak one of these would use it up, so they are not made again.
_SCARCE = ("descriptors", "threads")
_SECOND_LOOKS = frozenset(4**power for power in range(1, 20))  # at these sightings
_COLLECTIVES_TO_GENERALISE = 3


@dataclass
class Found:
    number: int
    diagnosis: Diagnosis
    signature: Hashable
    # With how often each has been met. A fault that did not show again has none.
    triggers: dict[Trigger, int] = field(default_factory=dict)
    sightings: int = 1

    @property
    def is_reproduced(self) -> bool:
        return self.diagnosis.recurrence != "not_again"


class Faults:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.found: list[Found] = []

    def without_known(self, program: Program, *, for_leaks: bool = False) -> Program:
        """Drops the calls that would end the launch again, and `for_leaks` those that leak."""
        avoided = [
            trigger
            for found in self.found
            for failure in [found.diagnosis.failure]
            if failure.error or failure.symptom in _SCARCE or (for_leaks and failure.is_leak)
            for trigger in found.triggers
        ]
        if not avoided:
            return program
        kept = edits.keep_calls(program, lambda site: not any(t.matches(site) for t in avoided))
        made = program.communicators
        if any(
            trigger.is_met_by_making(each, program.ranks) for trigger in avoided for each in made
        ):
            return edits.without_idle_communicators(kept)
        return kept

    async def investigate(self, program: Program, failure: Failure) -> Found | None:
        """Returns the fault if it is new, or if more is now known of it."""
        investigation = Investigation(self._session, program, failure)
        await investigation.shrink()
        smallest = investigation.smallest
        is_reproduced = smallest.recurrence != "not_again"
        if failure.is_leak and not is_reproduced:  # some pool has stopped growing
            return None
        mark = signature(failure.symptom, smallest.program) if is_reproduced else failure.symptom
        known = next(self._candidates(mark, failure.symptom), None)
        if known and known.signature == mark:
            known.sightings += 1
            if is_reproduced:
                _add_trigger(known, trigger_of(investigation.isolated, smallest.program))
            return None
        # Nothing tells what did not show again from a fault that comes and goes.
        if same := self._containing(smallest) if is_reproduced else known:
            same.sightings += 1
            return None
        diagnosis = await investigation.confirm()
        if failure.is_leak and diagnosis.recurrence == "not_again":
            return None
        found = Found(len(self.found) + 1, diagnosis, mark)
        if is_reproduced:
            _add_trigger(found, trigger_of(investigation.isolated, smallest.program))
        if known and not known.is_reproduced:  # which this one explains better
            found = replace(found, number=known.number, sightings=known.sightings + 1)
        self.found[found.number - 1 : found.number] = [found]
        return found

    def _candidates(self, mark: Hashable, symptom: str) -> Iterator[Found]:
        """Yields the same fault, then those with the symptom that it cannot be told from."""
        yield from (found for found in self.found if found.signature == mark)
        for found in self.found:
            is_elusive = found.diagnosis.recurrence != "always"
            if is_elusive and found.diagnosis.failure.symptom == symptom:
                yield found

    def _containing(self, smallest: Diagnosis) -> Found | None:
        """Returns the known fault that a call of a longer program meets, which explains it."""
        sites = list(smallest.program.sites())
        for found in self.found:
            known = found.diagnosis
            is_longer = len(sites) > max(len(list(known.program.sites())), 1)
            is_met = any(trigger.matches(site) for trigger in found.triggers for site in sites)
            if is_longer and is_met and known.failure.symptom == smallest.failure.symptom:
                return found
        return None

    def is_met_again(self, program: Program, failure: Failure) -> bool:
        """Counts a sighting of a known fault.

        Ever more rarely it returns False all the same, since another fault may hide behind it.
        """
        if not (damage := failure.damage):
            return False
        step = program.steps[damage.step]
        site = Site(program, step, step.calls[damage.call])
        for found in self.found:
            for trigger, times in found.triggers.items():
                if found.diagnosis.failure.symptom == failure.symptom and trigger.matches(site):
                    found.triggers[trigger] = times + 1
                    if times + 1 in _SECOND_LOOKS:
                        return False
                    found.sightings += 1
                    return True
        return False


def _add_trigger(found: Found, trigger: Trigger) -> None:
    """What three collectives meet under the same conditions is taken to lie in all of them."""
    found.triggers.setdefault(trigger, 1)
    alike = {each.collective for each in found.triggers if each.traits == trigger.traits}
    if len(alike) >= _COLLECTIVES_TO_GENERALISE:
        found.triggers.setdefault(replace(trigger, collective=None), 1)
