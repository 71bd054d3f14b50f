"""The run directory, claimed for one run and cleared of the one before."""

import os
import re
import secrets
import shutil
from datetime import datetime
from io import FileIO
from itertools import count
from pathlib import Path

from ringcheck.model.errors import UsageError
from ringcheck.process.locks import try_lock
from ringcheck.results.layout import EVENTS_FILE, REPORT_FILES, is_record, own_files

_LOGS = "logs"
_JOB_FILE = re.compile(r"\d{4,}-[\w-]*\.(log|d)")
_MAX_NAME_LENGTH = 60


def new_run_id(started: datetime) -> str:
    return f"{started:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        events = path / EVENTS_FILE
        try:
            (path / _LOGS).mkdir(parents=True, exist_ok=True)
            ours = is_record(events)
            if not ours and events.exists() and events.stat().st_size:
                set_aside(events)
            self._events = events.open("ab", buffering=0)
            lock(self._events, path)
            self._clear(ours)
        except OSError as error:
            raise UsageError(
                f"cannot write to {error.filename or path}: {error.strerror}; choose another --out"
            ) from None

    def append(self, line: bytes) -> None:
        append_all(self._events, line)

    def close(self) -> None:
        self._events.close()

    def claim(self, name: str) -> Path:
        """For a file that only this command writes. One that is there already is a stranger's."""
        if os.path.lexists(path := self.path / name):
            set_aside(path)
        return path

    def log_path(self, job: int, name: str) -> Path:
        safe_name = re.sub(r"[^\w-]+", "_", name, flags=re.ASCII)[:_MAX_NAME_LENGTH]
        return self.path / _LOGS / f"{job:04}-{safe_name}.log"

    def job_folder(self, job: int, name: str) -> Path:
        """The place for a job's other files. A later run removes it, as it does the logs."""
        return self.log_path(job, name).with_suffix(".d").absolute()

    def files_folder(self, job: int) -> Path:
        return self.job_folder(job, "files")

    def _clear(self, ours: bool) -> None:
        """Removes an earlier run's files. A stranger's files of the same names are kept aside."""
        remove = _remove if ours else set_aside
        names = [*REPORT_FILES, *(own_files(self.path / EVENTS_FILE) if ours else ())]
        for path in (*(self.path / name for name in names), *job_files(self.path)):
            if os.path.lexists(path):
                remove(path)
        self._events.truncate(0)


def lock(record: FileIO, directory: Path) -> None:
    if not try_lock(record.fileno()):
        record.close()
        raise UsageError(f"another ringcheck is writing to {directory}; choose another --out")


def job_files(directory: Path) -> list[Path]:
    return [path for path in (directory / _LOGS).glob("*") if _JOB_FILE.fullmatch(path.name)]


def append_all(file: FileIO, data: bytes) -> None:
    """Unbuffered, so that what happened is on file even after `kill -9`. Errors name the file."""
    rest = memoryview(data)
    try:
        while rest:
            rest = rest[os.write(file.fileno(), rest) :]
    except OSError as error:
        raise OSError(error.errno, error.strerror, file.name) from None


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()


def set_aside(path: Path) -> Path:
    backups = (path.with_name(f"{path.name}.~{number}~") for number in count(1))
    return path.rename(next(backup for backup in backups if not os.path.lexists(backup)))
