"""Stores, lists, loads and deletes whole runs."""

import hashlib
import sqlite3
import zlib
from datetime import datetime, timezone
from typing import NamedTuple, TypeVar

import msgspec

from ringcheck.model.errors import UsageError
from ringcheck.model.run.events import FORMAT
from ringcheck.model.run.result import RunResult, identity_of
from ringcheck.model.store.history import RunEntry, SeriesKey
from ringcheck.store.database import StoreError
from ringcheck.store.history import HISTORY
from ringcheck.store.series import figures_by_size, joined_series

_Document = TypeVar("_Document")
_PINNED = "SELECT pinned FROM series WHERE pinned IS NOT NULL"


class NoSuchRun(UsageError):
    pass


class Stored(NamedTuple):
    id: str
    new: bool
    differs: bool = False  # this run was stored before with another result, which stays


def store_run(result: RunResult) -> Stored:
    """Storing a run again changes nothing. Another run with the same id gets a suffix."""
    run, identity = result.run, identity_of(result)
    document = zlib.compress(msgspec.json.encode(result), 1)
    with HISTORY.writing() as database:
        same = _find_stored(database, identity, result)
        if same and same.differs and run.is_merged:  # merged again, after a shard ran anew
            same = _find_stored(database, identity := whole_identity_of(result), result)
        if same:
            return same
        taken = database.execute("SELECT 1 FROM runs WHERE id = ?", (run.id,)).fetchone()
        id = f"{run.id}-{identity[:8]}" if taken else run.id
        started = int(run.started.timestamp())
        summary = (run.command, result.verdict, result.reason, run.machine.hostname)
        number = database.execute(
            "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                id,
                identity,
                started,
                *summary,
                _library(result),
                run.commit,
                run.branch,
                run.profile,
            ),
        ).lastrowid
        database.execute("INSERT INTO documents VALUES (?, ?)", (number, document))
        for key, series in joined_series(run, () if run.is_merged else result.benchmarks):
            owner, good = _series_number(database, key), result.verdict == "passed"
            database.executemany(
                "INSERT OR IGNORE INTO points VALUES (?, ?, ?, ?, ?, ?, ?)",
                (
                    (owner, size, started, number, good, *figures)
                    for size, figures in figures_by_size(series).items()
                ),
            )
    return Stored(id, new=True)


def whole_identity_of(result: RunResult) -> str:
    """Like `identity_of`, but also tells apart two merges that begin with the same run."""
    identity = identity_of(result)
    if not result.run.is_merged:
        return identity
    parts = msgspec.json.encode([identity, result.run.settings["merged"]])
    return hashlib.sha256(parts).hexdigest()


def outcome_of(result: RunResult) -> str:
    """Returns a hash of what two copies of a run must share."""
    shared: list[object] = [result.verdict]
    if result.verdict != "interrupted" or result.seconds is not None:  # else it may have gone on
        shared += ((case.id, case.status) for case in result.cases)
        shared += (benchmark.rows for benchmark in result.benchmarks)
    return hashlib.sha256(msgspec.json.encode(shared)).hexdigest()


def list_runs(
    *, limit: int, skip: int = 0, command: str | None = None, verdict: str | None = None
) -> list[RunEntry]:
    """Newest first."""
    command = command and _in_utf8(command)
    with HISTORY.reading() as database:
        rows = database.execute(
            f"""SELECT id, started, command, verdict, reason, host, library, number IN ({_PINNED}),
                commit_hash, branch, profile
            FROM runs WHERE (:command IS NULL OR command = :command)
                AND (:verdict IS NULL OR verdict = :verdict)
            ORDER BY started DESC, number DESC LIMIT :limit OFFSET :skip""",
            {"command": command, "verdict": verdict, "limit": limit, "skip": skip},
        ).fetchall()
    entries = [dict(zip(RunEntry.__struct_fields__, row, strict=True)) for row in rows]
    return msgspec.convert(entries, list[RunEntry], strict=False)


def is_stored(id: str) -> bool:
    with HISTORY.reading() as database:
        return bool(database.execute("SELECT 1 FROM runs WHERE id = ?", (_in_utf8(id),)).fetchone())


def load_stored_run(id: str) -> RunResult:
    with HISTORY.reading() as database:
        return read_document(database, run_number(database, id), RunResult)


def prune_runs(*, before: datetime | None, keep: int, dry_run: bool = False) -> int:
    """Deletes runs that began before then, but for the `keep` newest and the pinned ones."""
    doomed = f"""FROM runs WHERE (:before IS NULL OR started < :before)
        AND number NOT IN ({_PINNED}) AND number NOT IN
            (SELECT number FROM runs ORDER BY started DESC, number DESC LIMIT :keep)"""
    limits = {"before": before and before.timestamp(), "keep": keep}
    if dry_run:
        with HISTORY.reading() as database:
            return int(database.execute(f"SELECT count(*) {doomed}", limits).fetchone()[0])
    with HISTORY.writing() as database:
        count = database.execute(f"DELETE {doomed}", limits).rowcount
        database.execute(
            "DELETE FROM series WHERE NOT EXISTS (SELECT 1 FROM points WHERE series = number)"
        )
        database.execute("DELETE FROM uploads WHERE received < :before", limits)
    return count


def run_number(database: sqlite3.Connection, id: str) -> int:
    found = database.execute("SELECT number FROM runs WHERE id = ?", (_in_utf8(id),)).fetchone()
    if found is None:
        raise NoSuchRun(f"the history has no run {id!r}; `ringcheck history` lists them")
    return int(found[0])


def read_document(database: sqlite3.Connection, run: int, kind: type[_Document]) -> _Document:
    """`kind` is RunResult, or a type with some of its fields, which reads faster."""
    (packed,) = database.execute("SELECT result FROM documents WHERE run = ?", (run,)).fetchone()
    try:
        return msgspec.json.decode(zlib.decompress(packed), type=kind)
    except (zlib.error, msgspec.DecodeError) as error:
        raise StoreError(
            f"{HISTORY.path} holds a run that is damaged or newer than format {FORMAT} "
            f"({error}); upgrade ringcheck"
        ) from None


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, timezone.utc)


def _find_stored(database: sqlite3.Connection, identity: str, result: RunResult) -> Stored | None:
    query = "SELECT number, id FROM runs WHERE identity = ?"
    if (found := database.execute(query, (identity,)).fetchone()) is None:
        return None
    earlier = read_document(database, found[0], RunResult)
    return Stored(found[1], new=False, differs=outcome_of(earlier) != outcome_of(result))


def _in_utf8(argument: str) -> str:
    """SQLite refuses an argument of the command line that is not, and it would match nothing."""
    return argument.encode(errors="backslashreplace").decode()


def _series_number(database: sqlite3.Connection, key: SeriesKey) -> int:
    id = key.id
    database.execute(
        "INSERT OR IGNORE INTO series (id, key) VALUES (?, ?)", (id, msgspec.json.encode(key))
    )
    return int(database.execute("SELECT number FROM series WHERE id = ?", (id,)).fetchone()[0])


def _library(result: RunResult) -> str | None:
    """`2.28.3 (0123456789ab)`: two builds of one version differ in the digest."""
    for library in (each for job in result.jobs for rank in job.ranks for each in rank.libraries):
        digest = f" ({library.sha256[:12]})" if library.sha256 else ""
        return f"{library.version or 'unknown version'}{digest}"
    return next((b.library_version for b in result.benchmarks if b.library_version), None)
