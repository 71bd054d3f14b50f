"""Reads a run directory back."""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ringcheck.model.errors import UsageError
from ringcheck.model.run.events import FORMAT, Event, RunStarted
from ringcheck.model.run.ledger import Ledger
from ringcheck.model.run.result import RunResult
from ringcheck.results.layout import EVENTS_FILE, run_file_in
from ringcheck.results.upgrade import upgrade

_UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class _Version(msgspec.Struct):
    format: int


def load_run(directory: str | os.PathLike[str]) -> RunResult:
    """The result of the run in `directory`, rebuilt from its events. A killed run has one too.

    Merged runs have no events, only a result.
    """
    record = Path(directory) / EVENTS_FILE
    try:
        if not os.path.lexists(record) and (result := run_file_in(record.parent)):
            return upgrade(_read_result(result))
        return upgrade(_replay(record))
    except OSError as error:
        raise UsageError(f"cannot read {error.filename or record}: {error.strerror}") from None


def _read_result(path: Path) -> RunResult:
    content = path.read_bytes()
    try:
        _require_known_format(path, content)
        return msgspec.json.decode(content, type=RunResult)
    except _UNDECODABLE as error:
        raise UsageError(f"{path}: not a result: {error}") from None


def _replay(path: Path) -> RunResult:
    events = _read_events(path)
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


def _read_events(path: Path) -> Iterator[Event]:
    decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)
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


def _require_known_format(path: Path, document: bytes) -> None:
    version = msgspec.json.decode(document, type=_Version).format
    if version > FORMAT:
        raise UsageError(f"{path} has format {version}; upgrade ringcheck to read it")
