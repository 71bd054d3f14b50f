import json
import os
import shutil
from pathlib import Path

from msgspec.structs import replace

from ringcheck.store.runs import store_run
from support.bench import bench
from support.cli import ringcheck
from support.history import HOSTILE, make_run
from support.libraries import faulty_mpi
from support.logs import RECORDED

ONE_SIZE = ("--min-bytes", "4K", "--max-bytes", "4K", "--iters", 1, "--warmup-iters", 1)


def history(*args, **options):
    return ringcheck("history", *args, **options)


def test_a_slower_library_fails_against_the_local_history_and_a_named_run():
    first = bench(*ONE_SIZE, "--baseline", "last-good")
    assert [finding["code"] for finding in first["findings"]].count("no_baseline") == 1
    id = first["run"]["id"]
    assert id in history("pin", "run").stdout
    slow = (*ONE_SIZE, "--library", faulty_mpi(), "--env", "FAULT=slow")
    second = bench(*slow, "--baseline", "last-good", expect=1)
    assert second["reason"].startswith(f"against pinned run {id}, all_reduce_float_sum is")
    assert "<failure" in Path("run/junit.xml").read_text()
    assert "did not pass" in ringcheck("bench", "--baseline", "run", expect=2).stderr
    assert bench(*slow, "--baseline", id, expect=1)["reason"].startswith(f"against run {id}")
    runs = json.loads(history("--json").stdout)["runs"]
    assert [(run["verdict"], run["pinned"]) for run in runs] == [
        *[("failed", False)] * 2,
        ("passed", True),
    ]
    assert history("import", "run").stdout == "imported 0 runs; 1 already stored\n"


def test_a_home_that_cannot_be_written_only_warns():
    Path("file").touch()
    done = ringcheck("bench", *ONE_SIZE, env={"RINGCHECK_HOME": "file/home"})
    assert "warning this run is not in the history" in done.stderr


def test_a_baseline_that_does_not_exist_is_refused_before_the_run():
    assert "--baseline takes last-good" in ringcheck("bench", "--baseline", "x", expect=2).stderr
    assert not Path("ringcheck-runs").exists()


def test_logs_are_imported_once_and_dated_by_their_files():
    Path("old").mkdir()
    for name in ("perf/one_rank.log", "perf/wrong.log", "perf/usage.log", "junit/gtest.xml"):
        os.utime(shutil.copy(RECORDED / name, "old"), (0, 1_700_000_000))
    shutil.copy("old/one_rank.log", "old/same.log")
    done = history("import", "old")
    assert done.stdout == "imported 3 runs; 1 already stored; 1 file without results\n"
    [trend] = json.loads(history("trend", "--json").stdout)["trends"]
    assert [point["started"] for point in trend["points"]] == ["2023-11-14T22:13:20Z"]
    assert history("prune", "--older-than", 30).stdout == "deleted 3 runs\n"


def test_the_views_name_the_change_and_keep_text_as_text():
    results = [make_run(1 if turn < 4 else 1.5, library_version=HOSTILE) for turn in range(8)]
    for result in (*results, replace(make_run(cases={HOSTILE: "flaky"}), reason=HOSTILE)):
        store_run(result)
    listed, trend, changes, flaky = (
        history(*args).stdout
        for args in (
            ["--last", 1],
            ["trend", "all_reduce_perf", "--size", "1M"],
            ["changes"],
            ["flaky"],
        )
    )
    assert f"changed in {results[4].run.id}: 50% slower at 1 MiB" in trend
    assert len(listed.splitlines()) == 2
    assert "3 sizes from 1 KiB to 1 GiB" in changes
    for text in (listed, trend, flaky):
        assert r"\x00 | =cmd() [bold] ::error::x" in text
    assert "'all_reduce_float_sum'" in history("trend", "all_reduse_float", expect=2).stderr


def test_a_table_that_cannot_be_read_is_named_and_other_text_does_no_harm():
    log = (RECORDED / "perf" / "broadcast.log").read_text()
    Path("good.log").write_text(f"Zoë 中文\n{log}", "utf-8")
    Path("bad.log").write_text(log.replace("#wrong \n", "#wrong surplus\n"))
    done = history("import", "bad.log", "good.log", expect=2)
    assert done.stdout == "imported 1 run\n"
    assert "bad.log: its rows cannot be read" in done.stderr
