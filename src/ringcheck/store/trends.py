"""The figures of a series over its runs, and where they changed."""

from datetime import datetime
from typing import NamedTuple

import msgspec

from ringcheck.analysis.steps import MIN_VALUES, find_steps
from ringcheck.model.store.history import Change, Point, SeriesKey, Trend
from ringcheck.store.history import HISTORY
from ringcheck.store.runs import moment

# Hops from each size to the next, where DISTINCT would read every run's point.
_SIZES = """
    WITH RECURSIVE sizes (size) AS (
        SELECT min(bytes) FROM points WHERE series = :series
        UNION ALL
        SELECT (SELECT min(bytes) FROM points WHERE series = :series AND bytes > size)
        FROM sizes WHERE size IS NOT NULL)
    SELECT size FROM sizes WHERE size IS NOT NULL"""


class StoredSeries(NamedTuple):
    id: str
    key: SeriesKey
    sizes: list[int]  # ascending

    def nearest_size(self, size: int | None) -> int:
        """Without a wish, the largest. Sizes are rounded by rank count, so few are round."""
        return min(self.sizes, key=lambda own: abs(own - size)) if size else self.sizes[-1]


def list_series(id: str | None = None) -> list[StoredSeries]:
    with HISTORY.reading() as database:
        found = [
            StoredSeries(
                own_id,
                msgspec.json.decode(key, type=SeriesKey),
                [size for (size,) in database.execute(_SIZES, {"series": number})],
            )
            for number, own_id, key in database.execute(
                "SELECT number, id, key FROM series WHERE :id IS NULL OR id = :id", {"id": id}
            )
        ]
    return sorted(
        (series for series in found if series.sizes),
        key=lambda series: (series.key.name, series.key.describe_hardware()),
    )


def load_trend(series: StoredSeries, size: int, last: int) -> Trend:
    """A run that failed only its gate is in it, since that is where a change shows."""
    with HISTORY.reading() as database:
        rows = database.execute(
            """SELECT runs.id, points.started, library, good, time_us, bandwidth
            FROM points JOIN runs ON runs.number = run
            WHERE series = (SELECT number FROM series WHERE id = ?) AND bytes = ?
            ORDER BY points.started DESC, run DESC LIMIT ?""",
            (series.id, size, last),
        ).fetchall()
    points = tuple(
        Point(run, moment(started), library, bool(good), time_us, bandwidth)
        for run, started, library, good, time_us, bandwidth in reversed(rows)
    )
    changes = tuple(
        Change(bytes=size, last_before=points[at - 1], first_after=points[at], ratio=ratio)
        for at, ratio in find_steps([point.time_us for point in points])
    )
    return Trend(id=series.id, series=series.key, bytes=size, points=points, changes=changes)


def changes_by_run(series: StoredSeries, last: int) -> list[list[Change]]:
    """The changes of all sizes, together where they went one way in one run. Oldest first."""
    groups: dict[tuple[datetime, str, bool], list[Change]] = {}
    for size in series.sizes:
        for change in load_trend(series, size, last).changes:
            point = change.first_after
            groups.setdefault((point.started, point.run, change.ratio > 1), []).append(change)
    return [groups[key] for key in sorted(groups)]


def can_show_change(series: StoredSeries, last: int) -> bool:
    trends = (load_trend(series, size, min(last, MIN_VALUES)) for size in series.sizes)
    return any(len(trend.points) == MIN_VALUES for trend in trends)
