"""How many right calls each area of a check has had."""

import math
from dataclasses import dataclass

from ringcheck.model.check.calls import FAMILIES
from ringcheck.model.check.summary import Fault
from ringcheck.model.run.cases import Case
from ringcheck.model.run.result import RunResult


@dataclass(frozen=True)
class Area:
    case: Case
    calls: int
    width: float  # of its bar, in percent
    faults: list[Fault]


@dataclass(frozen=True)
class Coverage:
    areas: dict[str, list[Area]]  # by heading
    skipped: dict[str, list[str]]  # the areas, by the reason
    decades: int  # of the axis, which is logarithmic

    @property
    def has_leak_areas(self) -> bool:
        areas = (area for listed in self.areas.values() for area in listed)
        return any(area.case.id.startswith("leaks_") for area in areas)


def coverage(result: RunResult) -> Coverage | None:
    if (check := result.check) is None:
        return None
    decades = len(str(max(check.areas.values(), default=0)))
    found = Coverage({}, {}, decades)
    for case in result.cases:
        if case.status == "skipped":
            found.skipped.setdefault(case.reason or "no reason given", []).append(case.id)
            continue
        calls = check.areas.get(case.id, 0)
        faults = [fault for fault in check.faults if fault.area == case.id]
        area = Area(case, calls, 100 * math.log10(max(calls, 1)) / decades, faults)
        heading = "Collectives" if case.id in FAMILIES else "Ways to call them"
        found.areas.setdefault(heading, []).append(area)
    return found
