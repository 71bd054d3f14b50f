"""The trials of a search that has not ended, from which the same command goes on."""

import json
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from ringcheck.bisection.work.trial import Trial
from ringcheck.model.errors import UsageError
from ringcheck.process.locks import try_lock

_FORMAT = 1


class _Entry(msgspec.Struct):
    format: int
    question: str
    trial: Trial


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        entries = list(_read(path))
        # What ended the earlier run, such as a job's time limit, may have hit its last trial first.
        if entries and (entries[-1].trial.failures or not entries[-1].trial.ran):
            entries.pop()
        path.write_bytes(b"".join(map(_line, entries)))
        self._earlier: dict[str, deque[Trial]] = defaultdict(deque)
        for entry in entries:
            self._earlier[entry.question].append(entry.trial)

    def take(self, question: str) -> Trial | None:
        """Returns the next trial that an earlier run made for it. Each serves once."""
        trials = self._earlier[question]
        return trials.popleft() if trials else None

    def add(self, question: str, trial: Trial) -> None:
        with self._path.open("ab") as file:
            file.write(_line(_Entry(_FORMAT, question, trial)))


@contextmanager
def open_journal(folder: Path, name: str, *, whole_folder: bool) -> Iterator[Journal]:
    """Locks the journal, or its whole folder. Only a search that was cut off leaves it behind."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # a copy's remote may hold a password
    path = folder / f"search-{name}.jsonl"
    with (folder / "lock" if whole_folder else path).open("ab") as lock:
        if not try_lock(lock.fileno()):
            raise UsageError(f"another ringcheck is bisecting in {folder}; let it end")
        try:
            yield Journal(path)
        except UsageError:
            path.unlink(missing_ok=True)
            raise
        path.unlink(missing_ok=True)


def _read(path: Path) -> Iterator[_Entry]:
    """Stops at a line that was cut short, or that another release wrote."""
    with suppress(FileNotFoundError, ValueError, msgspec.ValidationError):
        for line in path.read_bytes().splitlines():
            entry = msgspec.convert(json.loads(line), _Entry)
            if entry.format != _FORMAT:
                return
            yield entry


def _line(entry: _Entry) -> bytes:
    return json.dumps(msgspec.to_builtins(entry)).encode() + b"\n"  # paths need not be UTF-8
