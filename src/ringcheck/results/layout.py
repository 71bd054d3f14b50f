"""The names of the files in a run directory, and how to recognise one."""

import re
from itertools import chain
from pathlib import Path

DEFAULT_PARENT = Path("ringcheck-runs")
EVENTS_FILE = "events.jsonl"
RESULT_FILE = "result.json"
REPORT_FILES = (RESULT_FILE, "junit.xml", "summary.md", "report.html")
EXCLUDE_FILE, TUNER_FILE, MANIFEST_FILE = "exclude.txt", "nccl_tuner.conf", "manifest.txt"
STACKS_FILE = "stacks.txt"  # in the folder of a launch that hung
EARLIER_PREFIX = ".earlier-"  # and a number: the folder of a run that a refusal set aside

REPRODUCER_FILE, REPLAY_FILE = "repro{}.c", "repro{}.json"  # by the number of the fault
MAX_FAULTS = 20

_OWN_FILES = {
    "nodes": [EXCLUDE_FILE],
    "tune": [TUNER_FILE],
    "check": [
        name.format(n + 1) for name in (REPRODUCER_FILE, REPLAY_FILE) for n in range(MAX_FAULTS)
    ],
}
_RECORD_START = re.compile(rb'\{"event":"run_started"')
_RESULT_START = re.compile(rb'\s*\{\s*"format":\s*\d+,\s*"verdict":\s*"\w+",\s*"reason"')


def is_record(path: Path) -> bool:
    """Whether the file holds the events of a ringcheck run."""
    return _begins_with(path, _RECORD_START)


def run_file_in(directory: Path) -> Path | None:
    """The file that makes it a run directory: the record, or the result if there is no record."""
    if is_record(record := directory / EVENTS_FILE):
        return record
    return result if _begins_with(result := directory / RESULT_FILE, _RESULT_START) else None


def is_report(path: Path) -> bool:
    """Whether ringcheck made this file of a run directory from the record."""
    if path.suffix == ".csv":  # only an experiment writes these
        return path.with_name(MANIFEST_FILE).exists()
    return path.name in (*REPORT_FILES, *chain(*_OWN_FILES.values()), MANIFEST_FILE)


def own_files(record: Path) -> list[str]:
    """The files that the command of this record writes beside the usual reports."""
    owned = (names for command, names in _OWN_FILES.items() if is_record_of(command, record))
    return next(owned, [])


def is_record_of(command: str, path: Path) -> bool:
    if not is_record(path):
        return False
    with path.open("rb") as file:
        return f'"command":"{command}"'.encode() in file.readline()


def was_refused(directory: Path) -> bool:
    """Whether the last command that was to write a run here set the earlier one aside instead."""
    return any(directory.glob(f"{EARLIER_PREFIX}[0-9]*")) and not run_file_in(directory)


def _begins_with(path: Path, start: re.Pattern[bytes]) -> bool:
    try:
        with path.open("rb") as file:
            return bool(start.match(file.read(200)))
    except OSError:
        return False
