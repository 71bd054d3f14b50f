"""Batches are cut by remembered durations."""

import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from ringcheck.store.durations import Durations, load_durations, save_durations
from support.frameworks import (
    FINE,
    Run,
    gtest_binary,
    remember,
)


def test_remembered_durations_balance_the_batches(fine):
    remember(dict.fromkeys(FINE, 0.1) | {FINE[3]: 1.1})
    run = Run(*fine, "-j", 2)

    assert sorted(map(len, run.batches)) == [1, 11]
    assert [FINE[3]] in run.batches
    (stored,) = load_durations([f"gtest {gtest_binary()}"]).values()
    assert stored.tests.keys() == set(FINE)
    assert stored.tests[FINE[3]] != 1.1


def test_work_that_does_not_divide_evenly_costs_no_extra_process(fine):
    remember({id: 0.1 + number / 1000 for number, id in enumerate(FINE)})
    assert len(Run(*fine, "-j", 2).batches) == 2


@pytest.mark.parametrize("remembered", [FINE, ["Since.Removed"]])
def test_a_history_of_instant_tests_leaves_no_worker_idle(fine, remembered):
    remember(dict.fromkeys(remembered, 0))
    assert list(map(len, Run(*fine, "-j", 4).batches)) == [3, 3, 3, 3]


def test_a_lone_worker_starts_one_process(fine):
    assert len(Run(*fine, "-j", 1).batches) == 1


@pytest.mark.parametrize("trouble", ["no folder", "garbage", "newer"])
def test_trouble_with_the_history_only_warns(fine, trouble):
    home = Path(os.environ["RINGCHECK_HOME"])
    if trouble == "no folder":
        home.touch()
    elif trouble == "garbage":
        home.mkdir()
        (home / "durations.sqlite").write_text("not a database" * 100)
    else:
        remember({})
        with closing(sqlite3.connect(home / "durations.sqlite")) as database:
            database.execute("PRAGMA user_version = 2")
    assert [finding["code"] for finding in Run(*fine).result["findings"]] == ["durations_not_kept"]


def test_concurrent_runs_keep_each_other_s_durations():
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: save_durations({"s": Durations(tests={f"t{n}": n})}), range(16)))
    assert load_durations(["s"])["s"].tests == {f"t{n}": n for n in range(16)}
