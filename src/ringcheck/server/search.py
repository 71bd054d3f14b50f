"""The filter of the pages: all of its words must occur, in any order and any case."""

import re
from collections.abc import Callable
from itertools import count

from ringcheck.model.store.history import RunEntry
from ringcheck.report.figures import verdict_word
from ringcheck.report.history import format_moment
from ringcheck.store.runs import list_runs
from ringcheck.store.trends import StoredSeries, list_series

_BATCH = 5000


def find_runs(query: str, *, verdict: str | None, skip: int, limit: int) -> list[RunEntry]:
    """Returns the matching runs of the whole history, newest first."""
    if not query.strip():
        return list_runs(limit=limit, skip=skip, verdict=verdict)
    matches = _matcher(query)
    found: list[RunEntry] = []
    for start in count(0, _BATCH):
        batch = list_runs(limit=_BATCH, skip=start, verdict=verdict)
        found += (run for run in batch if matches(_text_of(run)))
        if len(batch) < _BATCH or len(found) >= skip + limit:
            break
    return found[skip : skip + limit]


def find_series(query: str) -> list[StoredSeries]:
    matches = _matcher(query)
    return [
        series
        for series in list_series()
        if matches(
            f"{series.key.name} {series.key.describe_hardware()} {series.key.describe_settings()}"
        )
    ]


def _matcher(query: str) -> Callable[[str], bool]:
    """As in the report's tables.js, a number does not match inside another: 8 is not 128."""
    patterns = [
        re.compile(r"(?<!\d)" * word[0].isdigit() + re.escape(word), re.IGNORECASE)
        for word in query.split()
    ]
    return lambda text: all(pattern.search(text) for pattern in patterns)


def _text_of(run: RunEntry) -> str:
    what = (run.id, format_moment(run.started), run.command, run.profile, "pinned" * run.pinned)
    where = (run.host, run.commit, run.branch, run.library)
    return " ".join(filter(None, (*what, *where, verdict_word(run.verdict), run.reason)))
