"""A candidate's times beside a baseline's. A ratio is candidate over baseline: above 1 is slower.

Margins and slowdowns are fractions: 0.02 is 2%.
"""

from typing import Literal

from msgspec import Struct

from ringcheck.model.bench.benchmarks import Benchmark, Choice, series_id

Placement = Literal["out_of_place", "in_place"]
Method = Literal["paired", "unpaired", "threshold"]
# `unchanged`: no change beyond the margin was shown. `unjudged`: the data allow no statement.
Shift = Literal["slower", "faster", "unchanged", "unjudged"]

PLACEMENTS: tuple[Placement, ...] = ("out_of_place", "in_place")
DEFAULT_MARGIN = 0.02
DEFAULT_LAUNCHES = 10  # of each side, where their number is fixed
DEFAULT_BUDGET = 60.0  # seconds, where it is not
_MAX_DETECTABLE = 0.5


class Criteria(Struct, frozen=True, kw_only=True):
    margin: float = DEFAULT_MARGIN  # a slowdown counts once it is shown to be larger
    tolerance: float | None = None  # a plain threshold on the ratio, in place of the test
    sensitivity: float | None = None  # a pass needs data that could have shown this slowdown

    @property
    def max_detectable(self) -> float:
        """A size at which not even this slowdown could have been shown is not judged."""
        beyond_margin = (1 + _MAX_DETECTABLE) * (1 + self.margin) / (1 + DEFAULT_MARGIN) - 1
        return max(_MAX_DETECTABLE, beyond_margin, self.sensitivity or 0)


class Side(Struct, frozen=True, kw_only=True):
    """What goes into a comparison. A fact counts as different only if both sides state it."""

    name: str
    launches: tuple[Benchmark, ...]
    facts: dict[str, str] = {}  # library, channels, transport, ...
    builds: frozenset[str] = frozenset()  # the digests of its libraries
    variables: dict[str, str] | None = None  # None if unknown
    choices: tuple[Choice, ...] = ()
    notes: tuple[str, ...] = ()  # what was left out of it
    failures: tuple[str, ...] = ()  # of launches whose tables, if any, do not show it
    doubts: tuple[str, ...] = ()  # what may have been a launch, and shows nothing
    passed_over: tuple[str, ...] = ()  # files that are no launch's output


class Figures(Struct, frozen=True, kw_only=True):
    """One side at one size: the geometric mean, over launches, of each launch's median."""

    time_us: float
    busbw: float | None
    launches: int
    choice: str | None = None  # algorithm, protocol and channels
    modes_us: tuple[float, float] | None = None  # where its launches fall into two groups


class SizeRatio(Struct, frozen=True, kw_only=True):
    bytes: int
    baseline: Figures
    candidate: Figures
    ratio: float
    low: float | None = None  # the intervals of all sizes hold together, 19 times in 20
    high: float | None = None
    shift: Shift = "unjudged"
    detectable: float | None = None  # the smallest slowdown that would have been shown here

    @property
    def is_blind(self) -> bool:
        """Whether it has launches enough, but so much noise that it was not judged."""
        return self.shift == "unjudged" and self.detectable is not None


class Change(Struct, frozen=True, kw_only=True):
    """Neighbouring sizes that moved the same way: a band, or with one size a cliff."""

    shift: Literal["slower", "faster"]
    first_bytes: int
    last_bytes: int
    ratio: float  # the geometric mean


class CurveKey(Struct, frozen=True):
    collective: str | None
    dtype: str | None
    op: str | None
    ranks: int | None
    placement: Placement

    @property
    def series(self) -> str:
        return series_id(self.collective or "unknown", self.dtype, self.op)


class Curve(CurveKey, frozen=True, kw_only=True):
    """The sizes that both sides measured of one collective, type, operation and placement."""

    sizes: tuple[SizeRatio, ...]
    changes: tuple[Change, ...] = ()


class Difference(Struct, frozen=True):
    name: str
    baseline: str | None  # None: a variable that is not set
    candidate: str | None
    blocking: bool = False  # times taken on either side of it do not compare


class Comparison(Struct, frozen=True, kw_only=True):
    verdict: Literal["passed", "failed", "no_verdict"]
    reason: str
    baseline: str  # the sides' names
    candidate: str
    method: Method
    criteria: Criteria
    detectable: float | None = None  # the smallest slowdown that would have shown at any one size
    curves: tuple[Curve, ...] = ()
    differences: tuple[Difference, ...] = ()
    notes: tuple[str, ...] = ()  # what was left out, and why
    advisory: bool = False  # it counts only as far as its variant's expectations say

    @property
    def sizes(self) -> list[SizeRatio]:
        return [size for curve in self.curves for size in curve.sizes]


def format_change(ratio: float) -> str:
    """`+5.2%`."""
    return f"{round(ratio - 1, 3) + 0:+,.1%}"


def format_percent(fraction: float) -> str:
    """`2%`, `3.5%`."""
    return f"{fraction * 100:,.1f}".removesuffix(".0") + "%"
