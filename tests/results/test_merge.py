import shutil
from pathlib import Path

import pytest

from ringcheck.model.run import events
from ringcheck.results.combine import Sources
from support.records import case, job, write_run


def shard(index, count, *middle, name="shard", **options):
    middle = middle or (*job(1), case(f"test{index}", job=1))
    write_run(f"runs/{name}{index}", *middle, shard=f"{index}/{count}", **options)


def merged(*paths):
    return Sources(paths or ["runs"]).result(write_run("scratch").run)


def test_shards_become_one_run_whose_cases_keep_their_logs():
    for index in (1, 2, 3):
        shard(index, 3)
    result = merged("runs/shard3", "runs/shard1/events.jsonl", "runs")
    assert (result.verdict, result.reason) == ("passed", "3 shards, 3 cases: 3 passed")
    logs = {job.id: job.log for job in result.jobs}
    assert [(case.id, logs[case.job]) for case in result.cases] == [
        (f"test{index}", f"runs/shard{index}/logs/0001-unit.log") for index in (1, 2, 3)
    ]
    assert len({job.worker for job in result.jobs}) == 3


@pytest.mark.parametrize(
    ("present", "count", "message"),
    [
        ((1, 3), 3, "shard 2 of 3 is missing"),
        ((2,), 2, "shard 1 of 2 is missing"),
        ((2, 3), 5, "shards 1, 4, 5 of 5 are missing"),
        ((1,), 999_999_999, "20, 21, ... of 999999999 are missing"),
    ],
)
def test_a_missing_shard_is_named_and_fails_the_whole(present, count, message):
    for index in present:
        shard(index, count)
    result = merged()
    assert (result.verdict, result.findings[0].code) == ("failed", "missing_shard")
    assert message in result.reason


def test_neither_a_copy_nor_a_repeat_nor_other_work_stands_in_for_a_shard():
    shard(1, 2, request={"profile": "quick"})
    shutil.copytree("runs/shard1", "runs/copy")
    shard(1, 2, case("test1", "failed"), name="again", request={"profile": "quick"})
    shard(2, 2, request={"profile": "full"})
    result = merged()
    assert [finding.message for finding in result.findings] == [
        "shard 2 of 2 (quick) is missing",
        "shard 1 of 2 (full) is missing",
        "shard 1 of 2 (quick) was given 2 times; each run counts",
    ]
    assert sorted((case.suite, case.status) for case in result.cases if case.id == "test1") == [
        ("unit (runs/again1)", "failed"),
        ("unit (runs/copy)", "passed"),
    ]


@pytest.mark.parametrize(
    ("second", "end", "verdict"),
    [
        (case("b", "skipped"), True, "passed"),
        (events.CasesPlanned(suite="unit", ids=()), True, "passed"),
        (case("b", "crashed"), True, "failed"),
        (case("b"), None, "interrupted"),
        (case("b", "skipped"), events.RunEnded(at=1, refusal="no such filter"), "no_verdict"),
    ],
)
def test_the_worst_shard_gives_the_verdict(second, end, verdict):
    shard(1, 2)
    shard(2, 2, second, end=end)
    assert merged().verdict == verdict


def test_a_log_outside_the_run_directory_stays_out_of_the_report():
    Path("private.txt").write_text("private\n")
    outside = job(1, log="../private.txt")
    failing = (case("a", "failed", job=1), case("b", "failed", job=2), case("c", "failed", job=3))
    result = write_run("run", *outside, *job(2), *job(3), *failing)
    Path("run/logs/0002-unit.log").symlink_to(Path("private.txt").absolute())
    Path("run/logs/0003-unit.log").write_text("last words\n")
    assert Sources(["run"]).logs(result).tails == {"logs/0003-unit.log": "last words\n"}


def test_runs_that_drew_the_same_id_both_count():
    good = write_run("runs/a", case("test"))
    bad = write_run("runs/b", case("test", "failed"), end=events.RunEnded(at=7.5))
    record = Path("runs/b/events.jsonl")
    record.write_text(record.read_text().replace(bad.run.id, good.run.id))
    assert merged().reason == "2 runs, 2 cases: 1 passed, 1 failed"
