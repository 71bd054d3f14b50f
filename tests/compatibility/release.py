"""What one release left on a user's disk."""

import hashlib
import json
import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

PROJECT = "/srv/project"  # where the stored runs were made
SERVER = "http://127.0.0.1:8000"  # where the queued uploads were to go


def ringcheck_home():
    return Path(os.environ["RINGCHECK_HOME"])


@dataclass(frozen=True)
class Release:
    folder: Path

    @property
    def runs(self):
        return sorted(f"runs/{run.name}" for run in self.folder.glob("runs/*"))

    def result(self, run):
        return json.loads((self.folder / run / "result.json").read_text())

    def answers_file(self, topic):
        return self.folder / "answers" / f"{topic}.json"

    def restore(self):
        """Copies the project and its runs to the working directory, and fills $RINGCHECK_HOME."""
        shutil.copytree(self.folder / "project", ".", dirs_exist_ok=True)
        shutil.copytree(self.folder / "runs", "runs")
        shutil.copytree(self.folder / "home/uploads", ringcheck_home() / "uploads")
        for dump in self.folder.glob("home/*.sql"):
            with closing(sqlite3.connect(ringcheck_home() / f"{dump.stem}.sqlite")) as database:
                database.executescript(dump.read_text())


def move_project_here():
    """Makes the restored records and durations name the working directory as their project."""
    here = str(Path.cwd())
    for record in Path("runs").glob("*/events.jsonl"):
        record.write_text(record.read_text().replace(PROJECT, here))
    with closing(sqlite3.connect(ringcheck_home() / "durations.sqlite")) as database, database:
        database.execute(
            "UPDATE durations SET suite = CAST(replace(suite, ?, ?) AS BLOB)", (PROJECT, here)
        )


def address_queue_to(url):
    """Makes the restored queue that of `url`, since a test cannot count on a fixed port."""
    old, new = (hashlib.sha256(each.encode()).hexdigest()[:16] for each in (SERVER, url))
    uploads = ringcheck_home() / "uploads"
    return (uploads / old).rename(uploads / new)
