"""What a release wrote must stay readable, so the files in stored/ never change.

A new format adds its own: for SQLite, the `.dump` of these same runs and its `user_version`.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest

from ringcheck.model.bench.comparison import Criteria
from ringcheck.model.run.result import RunResult
from ringcheck.model.store.results_api import Payload
from ringcheck.publish.results_payload import make_payload
from ringcheck.publish.results_upload import ResultsUploader
from ringcheck.report.html import render_html
from ringcheck.results.gate.baseline import Gate
from ringcheck.store.durations import DURATIONS, Durations, load_durations, save_durations
from ringcheck.store.flaky import find_flaky_tests
from ringcheck.store.history import HISTORY
from ringcheck.store.home import ringcheck_home
from ringcheck.store.runs import Stored, list_runs, load_stored_run, store_run
from ringcheck.store.scores import list_scores, store_payload
from ringcheck.store.trends import list_series, load_trend
from support.history import SIZES, make_run

STORED = Path(__file__).with_name("stored")


def formats_of(database):
    return range(1, len(database.migrations) + 1)


def restore(database, format):
    database.path.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(database.path)) as connection:
        connection.executescript((STORED / f"{database.path.stem}-{format}.sql").read_text())


def schema(database):
    with database.reading() as connection:
        rows = connection.execute("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")
        return sorted(" ".join(sql.split()) for (sql,) in rows)


@pytest.mark.parametrize("database", [HISTORY, DURATIONS], ids=lambda database: database.name)
def test_no_migration_was_edited(database):
    new = schema(database)
    restore(database, 1)
    assert schema(database) == new


@pytest.mark.parametrize("format", formats_of(HISTORY))
def test_an_old_history_shows_its_runs(format):
    restore(HISTORY, format)
    assert [(run.id, run.verdict, run.pinned) for run in list_runs(limit=9)] == [
        ("run-2", "passed", False),
        ("run-1", "failed", False),
        ("run-0", "passed", True),
    ]
    slow = load_stored_run("run-1")
    for text in ("50% slower", "/opt/libnccl.so", "some advice"):
        assert text in render_html(slow).decode()
    assert store_run(slow) == Stored("run-1", new=False, differs=False)
    assert [test.id for test in find_flaky_tests(9)] == ["Ring.Wraps"]


@pytest.mark.parametrize("format", formats_of(HISTORY))
def test_an_old_history_judges_and_takes_new_runs(format):
    restore(HISTORY, format)
    new = make_run(2, host="node2")
    [made] = Gate(None, None, Criteria()).judge(new)
    assert (made.comparison.verdict, made.comparison.baseline) == ("failed", "pinned run run-0")
    store_run(new)
    [series] = list_series()
    times = [point.time_us for point in load_trend(series, SIZES[0], 9).points]
    assert sorted(times) == pytest.approx([10, 15, 20], rel=0.01)


@pytest.mark.parametrize("format", formats_of(HISTORY))
def test_an_old_last_known_good_gives_way_to_a_new_one(format):
    def last_known_good():
        filters = dict.fromkeys(("rocm_version", "test_name", "gpu_name"))
        _, [result] = list_scores(skip=0, limit=9, last_known_good=True, **filters)
        return result["test_metrics"][0]["lkg_score"]

    restore(HISTORY, format)
    old = last_known_good()
    store_payload(make_payload(make_run(2)))
    assert last_known_good() == pytest.approx(old / 2)


@pytest.mark.parametrize("format", formats_of(DURATIONS))
def test_old_durations_are_read_and_added_to(format):
    restore(DURATIONS, format)
    suite = "gtest /build/ring_tests"
    save_durations({suite: Durations(tests={"Ring.New": 2})})
    assert load_durations([suite]) == {suite: Durations(0.5, {"Ring.Wraps": 1.25, "Ring.New": 2})}


def test_an_old_queue_is_found_and_sent_once():
    def upload(payload, run):
        msgspec.json.decode(payload, type=Payload)
        sent.append(msgspec.json.decode(run, type=RunResult))
        return "a host"

    sent = []
    shutil.copytree(STORED / "uploads", ringcheck_home() / "uploads")
    uploader = ResultsUploader(SimpleNamespace(urls=("https://results.invalid",), upload=upload))
    assert uploader.send_queue() == 1
    assert uploader(sent[0], Path()) == "already uploaded"
    assert [result.run.id for result in sent] == ["run-0"]


def test_an_old_history_that_cannot_be_written_is_read_in_a_copy(monkeypatch):
    def connect(path, **options):  # root could write to a file of any mode
        place = f"file:{path}?mode=ro" if path == HISTORY.path else path
        return real(place, uri=True, **options)

    restore(HISTORY, 1)
    before, real = HISTORY.path.read_bytes(), sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", connect)
    assert [(run.id, run.commit) for run in list_runs(limit=1)] == [("run-2", None)]
    assert [test.id for test in find_flaky_tests(9)] == ["Ring.Wraps"]
    assert HISTORY.path.read_bytes() == before
