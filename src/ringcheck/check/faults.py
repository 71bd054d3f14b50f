"""The faults that a search has found, each once however often it is met."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace

from ringcheck.check import edits
from ringcheck.check.excuses import Excuses
from ringcheck.check.failure import Failure
from ringcheck.check.identity import Trigger, signature, trigger_of
from ringcheck.check.investigate import Diagnosis, Investigation, where_it_showed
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
    is_excused: bool = False  # as a known failure
    # With how often each has been met. A fault that did not show again has none.
    triggers: dict[Trigger, int] = field(default_factory=dict)
    sightings: int = 1

    @property
    def is_reproduced(self) -> bool:
        return self.diagnosis.recurrence != "not_again"

    def is_met_in(self, program: Program) -> bool:
        return any(trigger.matches(site) for trigger in self.triggers for site in program.sites())

    def would_hide(self, other: Diagnosis) -> bool:
        """Returns whether counting the other failure as this fault would excuse it on a guess."""
        if not self.is_excused:
            return False
        if other.recurrence == "not_again":
            return not self.is_met_in(where_it_showed(other.program, other.failure)[0])
        return _largest_count(other.program) < _largest_count(self.diagnosis.program)


class Faults:
    def __init__(self, excuses: Excuses) -> None:
        self._excuses = excuses
        self.found: list[Found] = []

    @property
    def fail_the_run(self) -> bool:
        return not all(found.is_excused for found in self.found)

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

    async def investigate(self, investigation: Investigation) -> Found | None:
        """Returns the fault if it is new, or if more is now known of it."""
        await investigation.shrink()
        smallest = investigation.smallest
        symptom, is_leak = smallest.failure.symptom, smallest.failure.is_leak
        if smallest.recurrence != "not_again":
            mark = signature(symptom, smallest.program)
            triggers = [trigger_of(investigation.isolated, smallest.program, smallest.failure)]
            alike = [*self._with_signature(mark), *self._contained_in(smallest)]
        elif is_leak:  # some pool has stopped growing
            return None
        else:  # nothing tells what did not show again from a fault that comes and goes
            mark, triggers = symptom, []
            alike = [*self._with_signature(mark), *self._elusive(symptom)]
        same = next((found for found in alike if not found.would_hide(smallest)), None)
        if not same:
            diagnosis = await investigation.confirm()
            if is_leak and diagnosis.recurrence == "not_again":
                return None
            is_excused = self._excuses.cover(diagnosis)
            alike = self._like_confirmed(diagnosis) or (alike if is_excused else [])
            if not alike:
                number = len(self.found) + 1
                return self._add(
                    Found(number, diagnosis, mark, is_excused, dict.fromkeys(triggers, 1))
                )
            same = alike[0]
        same.sightings += 1
        for trigger in triggers if same.signature == mark else ():
            _add_trigger(same, trigger)
        return None

    def _add(self, found: Found) -> Found:
        """A fault takes the place of a failure with its symptom that did not show again."""
        for old in self._elusive(found.diagnosis.failure.symptom) if found.is_reproduced else ():
            if not old.is_reproduced and (old.is_excused or not found.would_hide(old.diagnosis)):
                found = replace(found, number=old.number, sightings=old.sightings + 1)
                break
        self.found[found.number - 1 : found.number] = [found]
        return found

    def _like_confirmed(self, diagnosis: Diagnosis) -> list[Found]:
        """A new launch may have led to another program than the shrinking did, or to none."""
        symptom = diagnosis.failure.symptom
        if diagnosis.recurrence == "not_again":
            alike = self._elusive(symptom)
        else:
            mark = signature(symptom, diagnosis.program)
            reproduced = (found for found in self._with_symptom(symptom) if found.is_reproduced)
            alike = (f for f in reproduced if signature(symptom, f.diagnosis.program) == mark)
        return [found for found in alike if not found.is_excused]

    def _with_signature(self, mark: Hashable) -> Iterator[Found]:
        return (found for found in self.found if found.signature == mark)

    def _with_symptom(self, symptom: str) -> Iterator[Found]:
        return (found for found in self.found if found.diagnosis.failure.symptom == symptom)

    def _elusive(self, symptom: str) -> Iterator[Found]:
        return (f for f in self._with_symptom(symptom) if f.diagnosis.recurrence != "always")

    def _contained_in(self, smallest: Diagnosis) -> Iterator[Found]:
        """Yields the faults that one of several calls meets, which explains it."""
        calls = len(list(smallest.program.sites()))
        for found in self._with_symptom(smallest.failure.symptom):
            is_no_shorter = calls >= max(len(list(found.diagnosis.program.sites())), 2)
            if is_no_shorter and found.is_met_in(smallest.program):
                yield found

    def is_met_again(self, program: Program, failure: Failure) -> bool:
        """Counts a sighting of a known fault.

        Ever more rarely it returns False all the same, since another fault may hide behind it.
        """
        if not (damage := failure.damage):
            return False
        step = program.steps[damage.step]
        site = Site(program, step, step.calls[damage.call])
        for found in self._with_symptom(failure.symptom):
            for trigger, times in found.triggers.items():
                if trigger.matches(site):
                    found.triggers[trigger] = times + 1
                    if times + 1 in _SECOND_LOOKS:
                        return False
                    found.sightings += 1
                    return True
        return False


def _largest_count(program: Program) -> int:
    return max((site.call.count for site in program.sites()), default=0)


def _add_trigger(found: Found, trigger: Trigger) -> None:
    """What three collectives meet under the same conditions is taken to lie in all of them."""
    found.triggers.setdefault(trigger, 1)
    alike = {each.collective for each in found.triggers if each.traits == trigger.traits}
    if len(alike) >= _COLLECTIVES_TO_GENERALISE:
        found.triggers.setdefault(replace(trigger, collective=None), 1)
