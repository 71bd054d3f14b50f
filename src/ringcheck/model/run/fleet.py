"""Hosts, what was tried on them, and the verdict on each."""

from typing import Literal

from msgspec import Struct

DEFAULT_TOLERANCE = 0.10

Fault = Literal["slow", "wrong_values", "hangs", "cannot_start", "fails"]
# Whether a launch was slow depends on the others. `busy`: the scheduler gave the hosts to another.
Ending = Literal["ran", "wrong_values", "hangs", "cannot_start", "fails", "busy"]
# `unclear`: there is a fault, but it may lie with another host or with the link between them.
HostStatus = Literal[Fault, "good", "unclear", "untested"]


class FleetLaunch(Struct, frozen=True, kw_only=True):
    """One launch on one host or on two."""

    hosts: tuple[str, ...]
    ending: Ending
    busbw: float | None = None  # None also where the time says nothing, as on a shared GPU
    reason: str | None = None
    round: int | None = None
    job: int | None = None
    log: str | None = None


class Standards(Struct, frozen=True, kw_only=True):
    tolerance: float = DEFAULT_TOLERANCE  # how far below the fleet's figure is still good
    floor: float | None = None  # GB/s, of a pair
    floor_alone: float | None = None


class HostVerdict(Struct, frozen=True, kw_only=True):
    host: str
    status: HostStatus
    reason: str
    alone_busbw: float | None = None
    pair_busbw: float | None = None  # with its best partner
    job: int | None = None  # a launch that shows the fault

    @property
    def is_bad(self) -> bool:
        return self.status not in ("good", "unclear", "untested")


class LinkVerdict(Struct, frozen=True, kw_only=True):
    """A fault between two hosts that are both good with others."""

    hosts: tuple[str, ...]
    status: Fault
    reason: str
    job: int | None = None

    @property
    def name(self) -> str:
        return " + ".join(self.hosts)


class Fleet(Struct, frozen=True, kw_only=True):
    summary: str
    measured: str  # the collective, size and ranks behind every figure
    standards: Standards
    alone_busbw: float | None  # what is typical of the fleet's good hosts
    pair_busbw: float | None
    hosts: tuple[HostVerdict, ...]
    links: tuple[LinkVerdict, ...]
    launches: tuple[FleetLaunch, ...]

    @property
    def rounds(self) -> int:
        return max((launch.round or 0 for launch in self.launches), default=0)
