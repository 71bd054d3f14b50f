"""Moves a run out of its directory, to where no step of a pipeline takes it for a new one."""

from collections.abc import Iterable
from itertools import count
from pathlib import Path

from ringcheck.model.errors import UsageError
from ringcheck.results.layout import (
    EARLIER_PREFIX,
    EVENTS_FILE,
    REPORT_FILES,
    is_record,
    own_files,
)
from ringcheck.runner.directory import job_files, lock


def set_run_aside(directory: Path, other_files: Iterable[str]) -> Path | None:
    """Returns the hidden folder that now holds the run, or None if it is still being written."""
    record = directory / EVENTS_FILE
    if not is_record(record):  # a merged run
        return _move(directory, [])
    with record.open("r+b", buffering=0) as file:
        try:
            lock(file, directory)
        except UsageError:
            return None
        own = [directory / name for name in (*own_files(record), *other_files)]
        return _move(directory, [*own, *job_files(directory), record])


def _move(directory: Path, files: list[Path]) -> Path:
    places = (directory / f"{EARLIER_PREFIX}{number}" for number in count(1))
    place = next(place for place in places if not place.exists())
    place.mkdir()
    for report in (directory / name for name in REPORT_FILES):
        if report.exists():  # under its own name, a pattern like **/junit.xml would still find it
            report.rename(place / f"{report.name}.old")
    for path in filter(Path.exists, files):
        target = place / path.relative_to(directory)
        target.parent.mkdir(exist_ok=True)
        path.rename(target)
    return place
