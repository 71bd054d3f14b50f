"""An SQLite file in ringcheck's home: its migrations, and transactions on it.

It keeps SQLite's rollback journal. A write-ahead log would need memory shared between all who
open the file, which hosts that mount one home do not have, and write access even to read.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from ringcheck.model.errors import UsageError
from ringcheck.store.home import ringcheck_home


class StoreError(UsageError):
    """A file of the home is out of use. A run can do without; a gate cannot."""


@dataclass
class Database:
    name: str
    # The format of a file is the number of these that it has had. Append; never edit one.
    migrations: Sequence[Sequence[str]]
    patience_seconds: float  # with others who are writing
    cure_for_damage: str

    @property
    def path(self) -> Path:
        return ringcheck_home() / self.name

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction, on disk when the block has ended."""
        with self._errors_explained():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self._connect(self.path) as database:
                database.execute("BEGIN IMMEDIATE")
                self._migrate(database)
                yield database
                database.execute("COMMIT")

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """One consistent view. Where nothing is stored yet it is empty, and no file is made."""
        with self._errors_explained():
            if self.path.exists():
                with self._connect(self.path) as database:
                    if 0 < self._format(database) < len(self.migrations):
                        with suppress(StoreError):  # one that is read-only is migrated in a copy
                            self.prepare()
                    database.execute("BEGIN")
                    is_current = self._format(database) == len(self.migrations)
                    with nullcontext(database) if is_current else self._copy(database) as view:
                        yield view
            else:
                with self._copy(None) as view:
                    yield view

    def prepare(self) -> None:
        """Makes the file, or brings it to the newest format."""
        with self.writing():
            pass

    def compact(self) -> None:
        """Gives the room of deleted rows back to the file system."""
        with self._errors_explained(), self._connect(self.path) as database:
            database.execute("VACUUM")

    def damaged(self, error: Exception) -> StoreError:
        return StoreError(f"{self.path}: {error}; {self.cure_for_damage}")

    @contextmanager
    def _connect(self, path: Path | str) -> Iterator[sqlite3.Connection]:
        connection = sqlite3.connect(path, timeout=self.patience_seconds, isolation_level=None)
        with closing(connection) as database:
            database.execute("PRAGMA foreign_keys = ON")
            database.execute("PRAGMA synchronous = EXTRA")
            yield database

    @contextmanager
    def _copy(self, original: sqlite3.Connection | None) -> Iterator[sqlite3.Connection]:
        """A temporary database in the newest format."""
        with self._connect("") as database:
            if original and self._format(original):
                original.backup(database)
            self._migrate(database)
            yield database

    def _format(self, database: sqlite3.Connection) -> int:
        version: int = database.execute("PRAGMA user_version").fetchone()[0]
        if version > len(self.migrations):
            raise StoreError(f"{self.path} has format {version}; upgrade ringcheck to use it")
        return version

    def _migrate(self, database: sqlite3.Connection) -> None:
        done = self._format(database)
        for version, statements in enumerate(self.migrations[done:], start=done + 1):
            for statement in statements:
                database.execute(statement)
            database.execute(f"PRAGMA user_version = {version}")

    @contextmanager
    def _errors_explained(self) -> Iterator[None]:
        elsewhere = "set RINGCHECK_HOME to a writable folder on a local disk"
        try:
            yield
        except OSError as error:
            raise StoreError(f"{self.path}: {error.strerror}; {elsewhere}") from None
        except sqlite3.OperationalError as error:
            raise StoreError(f"{self.path}: {error}; {elsewhere}") from None
        except sqlite3.DatabaseError as error:
            raise self.damaged(error) from None
