"""The newest figure of each size of a series, beside what is usual for it."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median
from typing import Literal

from ringcheck.analysis.outliers import stands_out
from ringcheck.model.store.history import Point
from ringcheck.store.history import HISTORY
from ringcheck.store.runs import moment
from ringcheck.store.trends import StoredSeries

_USUAL_RUNS = 20
_NEWEST = """
    SELECT series, run, runs.id, points.started, library, good, time_us, bandwidth
    FROM points JOIN runs ON runs.number = run
    WHERE series = (SELECT number FROM series WHERE id = ?) AND bytes = ?
    ORDER BY points.started DESC, run DESC LIMIT 1"""
_EARLIER = """
    SELECT time_us FROM points WHERE series = ? AND bytes = ? AND run != ? AND good
    ORDER BY started DESC, run DESC LIMIT ?"""


@dataclass(frozen=True)
class Latest:
    bytes: int
    point: Point
    earlier: list[float]  # the times of the last runs before it that passed, oldest first
    ratio: float | None  # of its time to their median
    shift: Literal["slower", "faster"] | None  # if that is more than their noise explains


def load_latest(all_series: Iterable[StoredSeries]) -> dict[str, dict[int, Latest]]:
    """Returns the newest figures by the id of the series, and then by size."""
    with HISTORY.reading() as database:
        return {
            series.id: {
                size: latest for size in series.sizes if (latest := _load(database, series, size))
            }
            for series in all_series
        }


def headline(sizes: Iterable[Latest]) -> Latest:
    """Returns the size at which the newest run slowed down most, or else its largest."""
    listed = list(sizes)
    newest = max(listed, key=lambda latest: latest.point.started).point.run
    own = [latest for latest in listed if latest.point.run == newest]
    if slower := [latest for latest in own if latest.shift == "slower"]:
        return max(slower, key=lambda latest: latest.ratio or 0)
    return max(own, key=lambda latest: latest.bytes)


def _load(database: sqlite3.Connection, series: StoredSeries, size: int) -> Latest | None:
    row = database.execute(_NEWEST, (series.id, size)).fetchone()
    if row is None:  # pruned since the series was listed
        return None
    number, run, id, started, library, good, time_us, bandwidth = row
    point = Point(id, moment(started), library, bool(good), time_us, bandwidth)
    earlier = [time for (time,) in database.execute(_EARLIER, (number, size, run, _USUAL_RUNS))]
    ratio = time_us / median(earlier) if earlier else None
    shift: Literal["slower", "faster"] | None = None
    if ratio and stands_out(time_us, earlier, looks=len(series.sizes)):
        shift = "slower" if ratio > 1 else "faster"
    return Latest(size, point, earlier[::-1], ratio, shift)
