"""What holds across batches, runs and hosts."""

import os
import shutil
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ringcheck import load_run
from ringcheck.runner.log import HEAD_BYTES, TAIL_BYTES
from ringcheck.store.durations import Durations, load_durations, save_durations
from support.cli import is_alive, start_ringcheck, wait_until
from support.frameworks import (
    Run,
    catch2_binary,
    gtest_binary,
    journal,
    listed,
    noted_pids,
    refusal,
)

FINE = [f"Many/Fine.Passes/{number}" for number in range(12)]


@pytest.fixture
def fine():
    return "--gtest", gtest_binary(), "--filter", "Many/*"


def remember(seconds, overhead=1):
    save_durations({f"gtest {gtest_binary()}": Durations(overhead, seconds)})


def take_processes():
    """The tests that each process really ran, in their order."""
    processes = {}
    for pid, number in map(str.split, journal()):
        processes.setdefault(pid, []).append(number)
    Path(os.environ["JOURNAL"]).unlink()
    return sorted(processes.values())


def test_two_executables_of_one_name_keep_their_results_apart(fine):
    Path("other").mkdir()
    shutil.copy(gtest_binary(), "other")
    run = Run(*fine, "--gtest", "other/ring_tests", "-j", 3)

    suites = ElementTree.parse("run/junit.xml").findall("testsuite")
    assert [(suite.get("name"), len(suite)) for suite in suites] == [
        ("ring_tests", 12),
        ("ring_tests (2)", 12),
    ]
    assert len(journal()) == len(run.result["cases"]) == 24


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


def test_a_seed_repeats_an_order(fine, monkeypatch):
    def order(*seed):
        remember(dict.fromkeys(FINE, 0.1))
        run = Run(*fine, "-j", 1, *seed)
        return int(run.stdout.split()[1].rstrip(",")), take_processes()

    seed, first = order()
    assert order("--seed", seed) == (seed, first)
    assert order("--seed", seed + 1)[1] != first
    monkeypatch.setenv("TEST_SHUFFLE_SEED", str(seed))
    assert order() == (seed, first)


def test_a_replay_repeats_the_batches_whatever_the_history(fine):
    crashes = ("--filter", "Faults.Segfaults", "--filter", "Faults.Exits")
    first = Run(*fine, *crashes, "-j", 3, "--retries", 1, expect=1, out="first")
    processes = take_processes()
    remember(dict.fromkeys(FINE, 0.1) | {FINE[3]: 50})

    again = Run("--replay", "first", expect=1)
    assert sorted(again.batches) == sorted(first.batches)
    assert take_processes() == processes
    assert again.statuses == first.statuses


def test_only_what_failed_is_rerun(fine, monkeypatch):
    more = ("--filter", "Odd.FailsOnce", "--filter", "Odd.NeedsASetting", "--gtest", "late")
    Run(*fine, *more, "--env", "SPEED=fast", expect=1)
    assert "the value of SPEED" in refusal("--rerun-failed", "run")

    Path("late").symlink_to(gtest_binary())
    monkeypatch.setenv("SHARD_INDEX", "2")
    monkeypatch.setenv("TOTAL_SHARDS", "1000")
    again = ("--rerun-failed", "run", "--env", "SPEED=slow")
    run = Run(
        *again,
        "--exclude",
        "Faults.*",
        "--exclude",
        "*Floods",
        "--exclude=*Silently",
        "--exclude=Many*",
        "--exclude=Isolated.*",
    )
    ran = {(case["suite"], case["id"]) for case in run.result["cases"]}
    odd = ["Odd.FailsOnce", "Odd.NeedsASetting"]
    assert ran == {("ring_tests", id) for id in odd} | {
        ("late", id) for id in (*odd, "Shared.One", "Shared.Two")
    }
    assert not Run(*again, expect=3).cases


def test_a_repeat_may_move_to_other_hosts():
    def repeat(*flags):
        settings = Run("--replay", "run", *flags).result["run"]["settings"]
        return settings["launcher"], bool(settings["hostfile"]), settings["nodes"]

    Path("hosts").write_text("localhost\n")
    Run("--catch2", catch2_binary(), "--filter", "passes", "--nodes", 2)  # it stays on this host
    assert repeat("--launcher", "local") == ("local", False, None)
    assert repeat("--hostfile", "hosts") == ("local", True, None)
    assert repeat("--nodes", 3) == ("auto", False, 3)
    assert repeat("--hostfile", "hosts") == ("auto", True, None)


def test_a_test_that_passes_on_retry_is_flaky(fine):
    run = Run(*fine, "--filter=Odd.FailsOnce", "--filter=Faults.Fails", "--retries", 2, expect=1)

    assert (run.statuses["Odd.FailsOnce"], run.statuses["Faults.Fails"]) == ("flaky", "failed")
    assert "is_first_try" in run.cases["Odd.FailsOnce"]["output"]
    assert sum("Faults.Fails" in batch for batch in run.batches) == 3
    assert len(journal()) == len(FINE)


def test_shards_are_disjoint_and_cover_everything_whatever_the_histories(fine, monkeypatch):
    shards = []
    for index in (1, 2, 3):
        remember({id: (number * index) % 5 for number, id in enumerate(FINE)})
        monkeypatch.setenv("SHARD_INDEX", str(index))
        monkeypatch.setenv("TOTAL_SHARDS", "3")
        shards.append(list(Run(*fine, "--seed", index).statuses))

    assert sorted(id for shard in shards for id in shard) == sorted(FINE)
    assert listed(*fine, "--shard", "1/3") == shards[0]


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


def test_a_flood_of_output_leaves_head_and_tail():
    run = Run("--gtest", gtest_binary(), "--filter=Odd.Floods", "--env=MEBIBYTES=36", expect=1)

    log = Path("run", run.result["jobs"][-1]["log"]).read_text()
    assert len(log) < HEAD_BYTES + 2 * TAIL_BYTES
    assert len(run.stdout) < 10_000
    for text in (log, run.cases["Odd.Floods"]["output"]):
        assert text.index("the head") < text.index("ringcheck left out") < text.index("the tail")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_a_true_partial_report_and_no_process(number):
    Path("test_it.py").write_text(
        "import os, subprocess, time\n"
        "def test_hangs():\n"
        "    daemon = subprocess.Popen(['sleep', '100'], start_new_session=True)\n"
        "    with open(os.environ['JOURNAL'], 'a') as journal:\n"
        "        journal.write(f'pid {os.getpid()}\\npid {daemon.pid}\\n')\n"
        "    time.sleep(100)\n"
    )
    filters = ("--filter=Shared.One", "--filter=*angs")
    suites = ("--gtest", gtest_binary(), "--pytest", "test_it.py")
    with start_ringcheck("test", *suites, *filters, "-j", 4, "--out", "run") as process:
        try:
            wait_until(lambda: len(noted_pids()) == 3)
            wait_until(lambda: "passed" in {case.status for case in load_run("run").cases})
        finally:
            process.send_signal(number)
        _, stderr = process.communicate()

    assert not stderr
    result = load_run("run")
    assert result.verdict == "interrupted"
    assert {case.id: case.status for case in result.cases} == {
        "Shared.One": "passed",
        "Faults.Hangs": "not_run",
        "test_it.py::test_hangs": "not_run",
    }
    if number == signal.SIGKILL:
        wait_until(lambda: not any(map(is_alive, noted_pids())))
    else:
        assert process.returncode == 128 + number
        assert not any(map(is_alive, noted_pids()))
        assert ElementTree.parse("run/junit.xml").getroot().get("errors") == "2"
