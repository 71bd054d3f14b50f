"""How long tests took before. Only the balance of batches depends on it, never a result."""

import sqlite3
from collections.abc import Iterable, Mapping

import msgspec

from ringcheck.store.database import Database

_MAX_TESTS = 500_000  # of one suite; those that ran longest ago are forgotten
_MIGRATIONS = (("CREATE TABLE durations (suite BLOB PRIMARY KEY, json BLOB NOT NULL)",),)

DURATIONS = Database(
    "durations.sqlite", _MIGRATIONS, patience_seconds=10, cure_for_damage="remove that file"
)


class Durations(msgspec.Struct):
    overhead: float | None = None  # what a process costs beyond its tests
    tests: dict[str, float] = {}


def load_durations(suites: Iterable[str]) -> dict[str, Durations]:
    with DURATIONS.reading() as database:
        return {suite: _read(database, suite) for suite in suites}


def save_durations(measured: Mapping[str, Durations]) -> None:
    """Adds to what is stored, so runs of different tests of one suite keep each other's times."""
    with DURATIONS.writing() as database:
        for suite, new in measured.items():
            old = _read(database, suite)
            kept = [pair for pair in old.tests.items() if pair[0] not in new.tests]
            merged = Durations(
                old.overhead if new.overhead is None else new.overhead,
                dict([*kept, *new.tests.items()][-_MAX_TESTS:]),
            )
            database.execute(
                "REPLACE INTO durations VALUES (?, ?)", (_key(suite), msgspec.json.encode(merged))
            )


def _read(database: sqlite3.Connection, suite: str) -> Durations:
    row = database.execute("SELECT json FROM durations WHERE suite = ?", (_key(suite),)).fetchone()
    try:
        return msgspec.json.decode(row[0], type=Durations) if row else Durations()
    except msgspec.DecodeError as error:
        raise DURATIONS.damaged(error) from None


def _key(suite: str) -> bytes:
    return suite.encode(errors="surrogateescape")  # it holds a path
