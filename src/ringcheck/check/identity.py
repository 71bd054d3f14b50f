"""Tells faults apart, and knows the calls that would only meet a known one again."""

from collections.abc import Hashable
from dataclasses import dataclass

import msgspec

from ringcheck.check.failure import Failure
from ringcheck.model.check.program import Communicator, Program, Site

# What is not the default, as pairs of a name and a value.
Traits = frozenset[tuple[str, Hashable]]

_DATA_FIELDS = ("count", "seed", "phase", "period", "communicator", "calls")
_ANY_VALUE = ("root", "input_offset", "output_offset", "uneven", "spacing", "stream", "repeats")
# Libraries implement these alike, so a call with one is likely to meet a fault of another.
_KIN: dict[Hashable, str] = {"premul_sum": "avg", "min": "max", "f8e5m2": "f8e4m3"}


def signature(symptom: str, smallest: Program) -> Hashable:
    """Returns what the smallest programs of one fault have in common."""
    made = (communicator_traits(each, smallest.ranks) for each in smallest.communicators)
    return symptom, frozenset(map(traits_of, smallest.sites())), frozenset(made)


def traits_of(site: Site) -> Traits:
    fields = msgspec.to_builtins(site.call) | msgspec.to_builtins(
        msgspec.structs.replace(site.step, calls=())
    )
    traits = {
        (name, name in _ANY_VALUE or value)
        for name, value in fields.items()
        if name not in _DATA_FIELDS
    }
    if site.call.collective == "barrier":  # whose root is only the rank that is made late
        traits.discard(("root", True))
    traits |= {("empty", True)} if site.call.count == 0 else set()
    made = site.communicator
    return frozenset(traits) | (communicator_traits(made, site.program.ranks) if made else set())


def _loose_traits(site: Site) -> Traits:
    return frozenset((name, _KIN.get(value, value)) for name, value in traits_of(site))


def communicator_traits(communicator: Communicator, ranks: int) -> Traits:
    smallest = min(map(len, communicator.groups))
    facts = {
        "made": True,
        "origin": communicator.origin != "duplicate" and communicator.origin,
        "aborted": communicator.aborted,
        "reordered": communicator.is_reordered,
        "some_ranks": smallest < ranks,
        "one_rank": smallest == 1 < ranks,
    }
    return frozenset((name, value) for name, value in facts.items() if value)


@dataclass(frozen=True)
class Trigger:
    """The calls that are like one which met a fault, in all that the fault needs."""

    collective: str | None  # None for any
    traits: Traits
    # Nothing says whether the fault goes by the bytes or by the count, so either is enough.
    min_bytes: int = 0
    min_count: int = 0

    def matches(self, site: Site) -> bool:
        is_large = site.bytes >= self.min_bytes or site.call.count >= self.min_count
        return (
            self.collective in (None, site.call.collective)
            and is_large
            and self.traits <= _loose_traits(site)
        )

    def is_met_by_making(self, communicator: Communicator, ranks: int) -> bool:
        return self.collective is None and self.traits <= communicator_traits(communicator, ranks)


def trigger_of(isolated: Program, smallest: Program, failure: Failure) -> Trigger:
    """`isolated` has the calls as they were generated.

    Damage is seen again in the last call. To avoid an end of the launch, any one call can be left
    out, and the most particular costs the least coverage.
    """
    if not smallest.steps:
        return Trigger(None, communicator_traits(smallest.communicators[0], smallest.ranks))
    *_, generated = isolated.sites()
    *_, shrunk = smallest.sites()
    if failure.error and len(sites := list(smallest.sites())) > 1:
        generated = shrunk = max(reversed(sites), key=lambda site: len(traits_of(site)))
    needed = {name for name, _ in traits_of(shrunk)} - {"collective"}
    traits = frozenset(trait for trait in _loose_traits(generated) if trait[0] in needed)
    # One operation on one type is so narrow that its code is likely to serve every collective.
    collective = None if needed >= {"op", "dtype"} else generated.call.collective
    if shrunk.call.count <= 1:
        return Trigger(collective, traits)
    min_count = min(shrunk.call.count, generated.call.count)
    return Trigger(collective, traits, min(shrunk.bytes, generated.bytes), min_count)
