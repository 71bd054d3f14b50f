"""How long tests took before. Only the balance of batches depends on it, never a result."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from ringcheck.store.home import ringcheck_home

FORMAT = 1
MOST_TESTS = 500_000  # of one suite; those that ran longest ago are forgotten
_PATIENCE_SECONDS = 10  # with another run that is writing


class DurationsError(Exception):
    """The store is out of use. A run can do without."""


class Durations(msgspec.Struct):
    overhead: float | None = None  # what a process costs beyond its tests
    tests: dict[str, float] = {}


def load_durations(suites: Iterable[str]) -> dict[str, Durations]:
    with _database(create=False) as database:
        return {suite: _read(database, suite) for suite in suites} if database else {}


def save_durations(measured: Mapping[str, Durations]) -> None:
    """Adds to what is stored, so runs of different tests of one suite keep each other's times."""
    with _database(create=True) as database:
        assert database is not None
        for suite, new in measured.items():
            old = _read(database, suite)
            kept = [pair for pair in old.tests.items() if pair[0] not in new.tests]
            merged = Durations(
                old.overhead if new.overhead is None else new.overhead,
                dict([*kept, *new.tests.items()][-MOST_TESTS:]),
            )
            database.execute(
                "REPLACE INTO durations VALUES (?, ?)", (_key(suite), msgspec.json.encode(merged))
            )
        database.execute("COMMIT")


def _read(database: sqlite3.Connection, suite: str) -> Durations:
    row = database.execute("SELECT json FROM durations WHERE suite = ?", (_key(suite),)).fetchone()
    return msgspec.json.decode(row[0], type=Durations) if row else Durations()


def _key(suite: str) -> bytes:
    return suite.encode(errors="surrogateescape")  # it holds a path


@contextmanager
def _database(*, create: bool) -> Iterator[sqlite3.Connection | None]:
    path = ringcheck_home() / "durations.sqlite"
    try:
        if create:
            path.parent.mkdir(parents=True, exist_ok=True)
        elif not path.exists():
            yield None
            return
        with closing(sqlite3.connect(path, _PATIENCE_SECONDS, isolation_level=None)) as database:
            yield database if _prepare(database, path, create=create) else None
    except OSError as error:
        raise DurationsError(f"{path}: {error.strerror}") from None
    except (sqlite3.Error, msgspec.DecodeError) as error:
        raise DurationsError(f"{path}: {error}") from None


def _prepare(database: sqlite3.Connection, path: Path, *, create: bool) -> bool:
    """Begins a transaction, and says whether the table exists."""
    database.execute("BEGIN IMMEDIATE" if create else "BEGIN")
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > FORMAT:
        raise DurationsError(f"{path} has format {version}, which needs a newer ringcheck")
    if create and not version:
        database.execute("CREATE TABLE durations (suite BLOB PRIMARY KEY, json BLOB NOT NULL)")
        database.execute(f"PRAGMA user_version = {FORMAT}")
    return create or bool(version)
