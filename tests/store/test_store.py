import multiprocessing
import os
import signal
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest
from msgspec.structs import replace

from ringcheck.model.bench.benchmarks import Timing
from ringcheck.model.errors import UsageError
from ringcheck.store import flaky, runs
from ringcheck.store.baselines import pin_run
from ringcheck.store.database import StoreError
from ringcheck.store.flaky import find_flaky_tests
from ringcheck.store.history import HISTORY
from ringcheck.store.runs import NoSuchRun, list_runs, load_stored_run, prune_runs, store_run
from ringcheck.store.series import keyed_series
from ringcheck.store.tested import runs_with_tests
from ringcheck.store.trends import changes_by_run, list_series, load_trend
from support.history import SIZES, make_run
from support.records import HOSTILE

FORK = multiprocessing.get_context("fork")


def ids():
    return [run.id for run in list_runs(limit=1000)]


def key_of(result):
    [(key, _)] = keyed_series(result.run, result.benchmarks)
    return key.id


def test_a_run_comes_back_whole_and_is_stored_once():
    result = replace(make_run(), reason=HOSTILE)
    assert [store_run(result).new for _ in range(2)] == [True, False]
    assert load_stored_run(result.run.id) == result
    assert [run.reason for run in list_runs(limit=9)] == [HOSTILE]


def test_two_runs_with_one_id_are_both_kept():
    first, second = make_run(), make_run(host="node2")
    second = replace(second, run=replace(second.run, id=first.run.id))
    stored = [store_run(result).id for result in (first, second, second)]
    assert stored[0] != stored[1] == stored[2]
    assert load_stored_run(stored[1]) == second


def test_any_id_is_found_and_an_argument_that_is_not_utf8_finds_nothing():
    result = make_run()
    result = replace(result, run=replace(result.run, id="zoë's\\run"))
    assert load_stored_run(store_run(result).id) == result
    assert list_runs(limit=9, command="\udcff") == []
    with pytest.raises(NoSuchRun):
        load_stored_run("\udcff")


def test_reading_makes_no_file():
    assert ids() == []
    assert not HISTORY.path.parent.exists()


def test_the_key_of_format_1_does_not_move():
    assert key_of(make_run(env={"NCCL_ALGO": "Ring"})) == "604c3bc5f8e985a1"


@pytest.mark.parametrize(
    "change",
    [
        {"host": "node2"},
        {"library_version": "2.30.7"},
        {"sizes": SIZES[:1]},
        {"env": {"NCCL_DEBUG": "INFO", "NCCL_VERSION": "2", "LD_LIBRARY_PATH": "/b"}},
        {"env": {"CUDA_VISIBLE_DEVICES": "4,5", "NCCL_SOCKET_IFNAME": "eth1"}},
        {"timing": Timing(iters=20, warmup_iters=1)},
    ],
)
def test_the_library_and_the_host_are_not_in_the_key(change):
    assert key_of(make_run(**change)) == key_of(make_run())


@pytest.mark.parametrize(
    "change",
    [
        {"devices": ("NVIDIA H200",)},
        {"ranks": 4},
        {"hosts": ("a", "b")},
        {"engine": "nccl-tests"},
        {"env": {"NCCL_ALGO": "Tree"}},
        {"timing": Timing(iters=20, warmup_iters=1, graph_launches=5)},
    ],
)
def test_hardware_and_settings_are(change):
    assert key_of(make_run(**change)) != key_of(make_run())


def test_sixteen_writers_on_a_new_home_lose_nothing():
    batches = [[make_run() for _ in range(3)] for _ in range(16)]
    start = FORK.Barrier(16)

    def write(batch):
        start.wait()
        for result in batch:
            store_run(result)

    writers = [FORK.Process(target=write, args=(batch,)) for batch in batches]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers] == [0] * 16
    assert sorted(ids()) == sorted(result.run.id for batch in batches for result in batch)
    assert len(load_trend(list_series()[0], SIZES[0], 100).points) == 48


def test_a_writer_killed_halfway_leaves_the_history_as_it_was():
    kept = store_run(make_run()).id

    def die_with_pages_written():
        with HISTORY.writing() as connection:
            connection.execute("PRAGMA cache_size = 1")
            connection.execute("UPDATE documents SET result = randomblob(1000000)")
            connection.execute("DELETE FROM points")
            os.kill(os.getpid(), signal.SIGKILL)

    writer = FORK.Process(target=die_with_pages_written)
    writer.start()
    writer.join()
    assert HISTORY.path.with_name("history.sqlite-journal").exists()
    assert load_stored_run(kept).run.id == kept
    assert list_series()[0].sizes == list(SIZES)


def test_a_full_disk_stores_all_of_a_run_or_nothing(monkeypatch):
    kept = store_run(make_run()).id
    number = runs._series_number

    def fill_the_disk(connection, key):
        connection.execute("PRAGMA max_page_count = 1")
        return number(connection, key)

    monkeypatch.setattr(runs, "_series_number", fill_the_disk)
    with pytest.raises(StoreError, match="disk is full; set RINGCHECK_HOME"):
        store_run(make_run(sizes=range(1, 2000)))
    assert ids() == [kept]


def test_migrations_keep_the_runs_and_a_failed_one_changes_nothing(monkeypatch):
    kept = store_run(make_run()).id
    current, step = HISTORY.migrations, "ALTER TABLE runs ADD COLUMN note TEXT"
    monkeypatch.setattr(HISTORY, "migrations", (*current, (step, "SELECT nonsense")))
    with pytest.raises(StoreError):
        ids()
    monkeypatch.setattr(HISTORY, "migrations", (*current, (step,)))
    assert ids() == [kept]
    with closing(sqlite3.connect(HISTORY.path)) as connection:
        assert connection.execute("SELECT note FROM runs").fetchall() == [(None,)]
    monkeypatch.setattr(HISTORY, "migrations", current)
    for use in (ids, lambda: store_run(make_run())):
        with pytest.raises(StoreError, match="upgrade ringcheck"):
            use()


def test_a_file_that_is_no_database_is_left_alone():
    HISTORY.path.parent.mkdir()
    HISTORY.path.write_text("precious " * 200)
    with pytest.raises(StoreError, match="move it away"):
        store_run(make_run())
    assert HISTORY.path.read_text() == "precious " * 200


def test_pruning_spares_the_pinned_the_newest_and_the_young():
    results = [make_run() for _ in range(6)]
    names = [store_run(result).id for result in results]
    pin_run(names[0])
    before = results[3].run.started - timedelta(seconds=1)
    assert prune_runs(before=before, keep=0, dry_run=True) == 2
    assert prune_runs(before=before, keep=4) == 1
    assert prune_runs(before=None, keep=1) == 3
    assert ids() == [names[5], names[0]]
    assert len(load_trend(list_series()[0], SIZES[0], 100).points) == 2


@pytest.mark.parametrize(
    "bad", [{"verdict": "failed"}, {"verdict": "interrupted"}, {"shared_gpu": True}, {"cases": {}}]
)
def test_only_a_good_run_can_be_pinned(bad):
    with pytest.raises(UsageError, match="cannot be a baseline"):
        pin_run(store_run(make_run(**bad)).id)


def test_a_change_names_its_run_its_sizes_and_the_libraries():
    slow = dict.fromkeys(SIZES[1:], 1.3)
    results = [make_run(3 if number == 2 else 1) for number in range(6)]
    results += [make_run(slow, library_version="2.30.7", verdict="failed") for _ in range(3)]
    for result in reversed(results):
        store_run(result)
    [changes] = changes_by_run(list_series()[0], 100)
    assert [change.bytes for change in changes] == list(SIZES[1:])
    change = changes[0]
    assert (change.first_after.run, change.ratio) == (results[6].run.id, pytest.approx(1.3))
    assert (change.last_before.library, change.first_after.library) == ("2.28.3", "2.30.7")


def test_a_run_that_is_pruned_while_flaky_tests_are_sought_is_passed_over(monkeypatch):
    for _ in range(2):
        store_run(make_run(cases={"test": "flaky"}))

    def prune_after_the_first(*args, **values):
        found = runs_with_tests(*args, **values)
        yield next(found)
        prune_runs(before=None, keep=1)
        yield from found

    monkeypatch.setattr(flaky, "runs_with_tests", prune_after_the_first)
    assert [test.runs for test in find_flaky_tests(50)] == [1]


def test_a_test_that_broke_and_was_mended_is_not_flaky():
    statuses = {"p": "passed", "f": "failed", "t": "timed_out", "r": "flaky", "s": "skipped"}
    stories = {"mended": "pffp", "broken": "ffsf", "on_and_off": "fptp", "retried": "prpp"}
    for turn in range(4):
        store_run(make_run(cases={id: statuses[story[turn]] for id, story in stories.items()}))
    found = [(test.id, test.runs, test.failed, test.retried) for test in find_flaky_tests(50)]
    assert found == [("on_and_off", 4, 2, 0), ("retried", 4, 0, 1)]
    assert find_flaky_tests(2) == []
