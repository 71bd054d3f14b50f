"""Completes a release's folder: `python -m compatibility.record FOLDER`, run by that release."""

import json
import os
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from compatibility.questions import TOPICS
from compatibility.release import Release


def replace_by_dump(database):
    with closing(sqlite3.connect(database)) as connection:
        lines = list(connection.iterdump())
        for pragma in ("application_id", "user_version"):
            [value] = connection.execute(f"PRAGMA {pragma}").fetchone()
            lines.append(f"PRAGMA {pragma} = {value};")
    database.with_suffix(".sql").write_text("\n".join(lines) + "\n")
    database.unlink()


def record_answers(release, topic):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["RINGCHECK_HOME"] = f"{folder}/home"
        release.restore()
        answers = TOPICS[topic](release)
    lines = (
        f"{json.dumps(question)}: {json.dumps(answer, separators=(',', ':'))}"
        for question, answer in answers.items()
    )
    file = release.answers_file(topic)
    file.parent.mkdir(exist_ok=True)
    file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    release = Release(Path(sys.argv[1]).absolute())
    for database in release.folder.glob("home/*.sqlite"):
        replace_by_dump(database)
    for topic in TOPICS:
        record_answers(release, topic)
