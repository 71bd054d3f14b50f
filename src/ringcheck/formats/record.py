"""Reads a run directory back."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ringcheck.model.errors import UsageError
from ringcheck.model.run.events import FORMAT, Event, RunStarted
from ringcheck.model.run.ledger import Ledger
from ringcheck.model.run.result import RunResult

EVENTS_FILE = "events.jsonl"
RESULT_FILE = "result.json"
REPORT_FILES = (RESULT_FILE, "junit.xml", "summary.md", "report.html")
EXCLUDE_FILE, TUNER_FILE = "exclude.txt", "nccl_tuner.conf"

_OWN_FILES = {"nodes": EXCLUDE_FILE, "tune": TUNER_FILE}
_UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_FIRST_BYTES = b'{"event":"run_started"'
_RESULT_START = re.compile(rb'\s*\{\s*"format":\s*\d+,\s*"verdict":\s*"\w+",\s*"reason"')


class _Version(msgspec.Struct):
    format: int


def is_record(path: Path) -> bool:
    """Whether the file holds the events of a ringcheck run."""
    try:
        with path.open("rb") as file:
            return file.read(len(_FIRST_BYTES)) == _FIRST_BYTES
    except OSError:
        return False


def holds_run(directory: Path) -> bool:
    return is_record(directory / EVENTS_FILE) or _is_result(directory / RESULT_FILE)


def stands_for_run(path: Path) -> bool:
    """Whether it is the record or the result in a run directory."""
    return path.name in (EVENTS_FILE, RESULT_FILE) and holds_run(path.parent)


def _is_result(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return bool(_RESULT_START.match(file.read(200)))
    except OSError:
        return False


def own_files(path: Path) -> list[str]:
    """What the command of this record writes beside the reports."""
    with path.open("rb") as file:
        start = file.readline()
    return [name for c, name in _OWN_FILES.items() if f'"command":"{c}"'.encode() in start]


def load_run(directory: str | os.PathLike[str]) -> RunResult:
    """The result of the run in `directory`, rebuilt from its events. A killed run has one too.

    Merged runs have no events, only a result.
    """
    path = Path(directory) / EVENTS_FILE
    if not os.path.lexists(path) and _is_result(path.with_name(RESULT_FILE)):
        return _read_result(path.with_name(RESULT_FILE))
    events = read_events(path)
    first = next(events, None)
    if not isinstance(first, RunStarted):
        raise UsageError(f"{path} does not begin with the start of a run")
    ledger = Ledger(first.run)
    try:
        for event in events:
            ledger.add(event)
    except KeyError as error:
        raise UsageError(f"{path} lacks the start of job or benchmark {error}") from None
    return ledger.result()


def _read_result(path: Path) -> RunResult:
    content = path.read_bytes()
    try:
        _require_known_format(path, content)
        return msgspec.json.decode(content, type=RunResult)
    except _UNDECODABLE as error:
        raise UsageError(f"{path}: not a result: {error}") from None


def read_events(path: Path) -> Iterator[Event]:
    decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, start=1):
                try:
                    if number == 1:
                        _require_known_format(path, line)
                    yield decoder.decode(line)
                except _UNDECODABLE as error:
                    # A kill can cut the last line short; damage elsewhere must not go unseen.
                    if line.endswith(b"\n"):
                        raise UsageError(f"{path}:{number}: not an event: {error}") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def _require_known_format(path: Path, document: bytes) -> None:
    version = msgspec.json.decode(document, type=_Version).format
    if version > FORMAT:
        raise UsageError(f"{path} has format {version}; upgrade ringcheck to read it")
