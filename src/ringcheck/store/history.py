"""The history's file and its tables."""

from ringcheck.store.database import Database

_MIGRATIONS = (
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
    (
        "ALTER TABLE runs ADD COLUMN commit_hash TEXT",
        "ALTER TABLE runs ADD COLUMN branch TEXT",
        "ALTER TABLE runs ADD COLUMN profile TEXT",
    ),
)

HISTORY = Database(
    "history.sqlite",
    _MIGRATIONS,
    patience_seconds=60,
    cure_for_damage="move it away, then refill it with `ringcheck history import`",
)
