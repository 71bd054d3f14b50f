"""The areas of a check, which are its cases, and which calls cover each."""

from collections.abc import Callable

from ringcheck.model.check.calls import COLLECTIVES, FAMILIES
from ringcheck.model.check.offer import MAX_INT
from ringcheck.model.check.program import Communicator, Program, Site

SUITE = "check"
HUGE_COUNTS = "huge_counts"
CALL_LEAKS, COMMUNICATOR_LEAKS = "leaks_in_calls", "leaks_in_communicators"

# From the general to the particular.
_OF_CALLS: dict[str, Callable[[Site], object]] = {
    "values": lambda site: site.call.values != "plain",
    "roots": lambda site: site.call.root,
    "in_place": lambda site: site.call.in_place,
    "misaligned": lambda site: site.call.input_offset or site.call.output_offset,
    "empty_calls": lambda site: site.call.count == 0 and site.call.collective != "barrier",
    "uneven_counts": lambda site: site.call.uneven or site.call.spacing != "packed",
    HUGE_COUNTS: lambda site: site.elements > MAX_INT,
    "premultiplied_sums": lambda site: site.call.op == "premul_sum",
    "reused_buffers": lambda site: site.step.repeats > 1,
    "sequences": lambda site: len(site.step.calls) > 1 or len(site.program.steps) > 1,
    "fresh_buffers": lambda site: site.step.memory == "fresh",
    "registered_buffers": lambda site: site.step.memory == "registered",
    "windows": lambda site: site.step.memory == "window",
    "streams": lambda site: site.call.stream,
    "groups": lambda site: site.step.mode == "group",
    "non_blocking": lambda site: site.step.mode == "non_blocking",
    "persistent": lambda site: site.step.mode == "persistent",
    "graphs": lambda site: site.step.mode == "graph",
}
_TWO_COMMUNICATORS = "two_communicators"
AREAS = (
    *FAMILIES,
    *_OF_CALLS,
    *("duplicates", "splits", "abort", _TWO_COMMUNICATORS, CALL_LEAKS, COMMUNICATOR_LEAKS),
)


def covered_by(site: Site) -> list[str]:
    areas = [COLLECTIVES[site.call.collective].family]
    areas += (area for area, covers in _OF_CALLS.items() if covers(site))
    if communicator := site.communicator:
        areas += _of_communicator(communicator)
    if any(call.communicator != site.call.communicator for call in site.step.calls):
        areas.append(_TWO_COMMUNICATORS)
    return areas


def area_of(smallest: Program, *, is_leak: bool) -> str:
    """Returns the area that a fault counts against: the most particular that it needs."""
    if is_leak:
        return COMMUNICATOR_LEAKS if smallest.renews_communicators else CALL_LEAKS
    areas = [area for site in smallest.sites() for area in covered_by(site)]
    areas += (area for each in smallest.communicators for area in _of_communicator(each))
    return max(areas, key=AREAS.index)


def _of_communicator(communicator: Communicator) -> list[str]:
    made = "splits" if communicator.origin == "split" else "duplicates"
    return [made, "abort"] if communicator.aborted else [made]
