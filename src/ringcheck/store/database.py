"""The history's SQLite file: its tables, their migrations, and transactions on it.

It keeps SQLite's rollback journal. A write-ahead log would need memory shared between all who
open the file, which hosts that mount one home do not have, and write access even to read.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ringcheck.model.errors import UsageError
from ringcheck.store.home import ringcheck_home

# The format of a file is the number of these that it has had. Append; never edit one.
MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE runs (
            number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, identity TEXT NOT NULL UNIQUE,
            started INTEGER NOT NULL, command TEXT NOT NULL, verdict TEXT NOT NULL,
            reason TEXT NOT NULL, host TEXT NOT NULL, library TEXT)""",
        "CREATE INDEX runs_by_age ON runs (started, number)",
        """CREATE TABLE documents (
            run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE, result BLOB NOT NULL)""",
        """CREATE TABLE series (
            number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, key BLOB NOT NULL,
            pinned INTEGER REFERENCES runs)""",
        """CREATE TABLE points (
            series INTEGER NOT NULL REFERENCES series, bytes INTEGER NOT NULL,
            started INTEGER NOT NULL, run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
            good INTEGER NOT NULL, time_us REAL NOT NULL, bandwidth REAL,
            PRIMARY KEY (series, bytes, started, run)) WITHOUT ROWID""",
        "CREATE INDEX points_by_run ON points (run)",
        """CREATE TABLE uploads (
            number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, received INTEGER NOT NULL,
            rocm_version TEXT, gpu_name TEXT, context BLOB NOT NULL)""",
        """CREATE TABLE scores (
            number INTEGER PRIMARY KEY,
            upload INTEGER NOT NULL REFERENCES uploads ON DELETE CASCADE,
            test_name TEXT NOT NULL, subject TEXT NOT NULL, started REAL NOT NULL,
            good INTEGER NOT NULL, result BLOB NOT NULL)""",
        "CREATE INDEX scores_by_upload ON scores (upload)",
        "CREATE INDEX scores_by_subject ON scores (subject, good, started)",
    ),
)

_PATIENCE_SECONDS = 60  # with others who are writing


class HistoryError(UsageError):
    """The history is out of use. A run can do without; a gate cannot."""


def history_path() -> Path:
    return ringcheck_home() / "history.sqlite"


@contextmanager
def writing() -> Iterator[sqlite3.Connection]:
    """One transaction, on disk when the block has ended."""
    with _errors_explained():
        history_path().parent.mkdir(parents=True, exist_ok=True)
        with _connect(history_path()) as database:
            database.execute("BEGIN IMMEDIATE")
            _migrate(database)
            yield database
            database.execute("COMMIT")


@contextmanager
def reading() -> Iterator[sqlite3.Connection]:
    """One consistent view. Where nothing is stored yet it is empty, and no file is made."""
    with _errors_explained():
        if history_path().exists():
            with _connect(history_path()) as database:
                if 0 < _format(database) < len(MIGRATIONS):
                    with writing():
                        pass
                database.execute("BEGIN")
                if _format(database):
                    yield database
                    return
        with _connect(":memory:") as database:
            _migrate(database)
            yield database


def compact() -> None:
    """Gives the room of deleted runs back to the file system."""
    with _errors_explained(), _connect(history_path()) as database:
        database.execute("VACUUM")


@contextmanager
def _connect(path: Path | str) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(path, _PATIENCE_SECONDS, isolation_level=None)) as database:
        database.execute("PRAGMA foreign_keys = ON")
        database.execute("PRAGMA synchronous = EXTRA")
        yield database


def _format(database: sqlite3.Connection) -> int:
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        raise HistoryError(f"{history_path()} has format {version}; upgrade ringcheck to use it")
    return version


def _migrate(database: sqlite3.Connection) -> None:
    done = _format(database)
    for version, statements in enumerate(MIGRATIONS[done:], start=done + 1):
        for statement in statements:
            database.execute(statement)
        database.execute(f"PRAGMA user_version = {version}")


@contextmanager
def _errors_explained() -> Iterator[None]:
    elsewhere = "set RINGCHECK_HOME to a writable folder on a local disk"
    try:
        yield
    except OSError as error:
        raise HistoryError(f"{history_path()}: {error.strerror}; {elsewhere}") from None
    except sqlite3.OperationalError as error:
        raise HistoryError(f"{history_path()}: {error}; {elsewhere}") from None
    except sqlite3.DatabaseError as error:
        raise HistoryError(
            f"{history_path()}: {error}; move it away, then refill with `ringcheck history import`"
        ) from None
