"""The steps of a bisection along its range. Places are percentages of the range's length."""

from dataclasses import dataclass

from ringcheck.model.run.bisection import Bisection, Step

_MAX_TICKS = 64  # past this, a mark for each revision would be a solid bar

Stretch = tuple[float, float]  # its start and its width


@dataclass(frozen=True)
class Track:
    step: Step
    at: float | None  # None outside the range
    among: Stretch | None


@dataclass(frozen=True)
class Range:
    tracks: list[Track]
    culprits: list[float]
    left: list[Stretch]  # of the ranges that were not decided
    tick: float | None  # from one revision to the next


def along_the_range(found: Bisection) -> Range | None:
    """Returns None for a record from before steps had places."""
    if not (found.length and found.ends and found.steps):
        return None
    unit = 100 / found.length
    places = {step.revision.id: step.place for step in found.steps if step.place is not None}
    places |= {found.ends[0].id: 0, found.ends[1].id: found.length}

    def stretch(first: int, last: int) -> Stretch:
        """From the revision before the first, since a fault comes in between two."""
        return (first - 1) * unit, (last - first + 1) * unit

    return Range(
        tracks=[
            Track(
                step,
                None if step.place is None else step.place * unit,
                stretch(*step.among) if step.among else None,
            )
            for step in found.steps
        ],
        culprits=[places[c.revision.id] * unit for c in found.culprits if c.revision.id in places],
        left=[
            stretch(places[each.good.id] + 1, places[each.bad.id])
            for each in found.left
            if each.good.id in places and each.bad.id in places
        ],
        tick=unit if found.length <= _MAX_TICKS else None,
    )
