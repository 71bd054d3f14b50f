import json
import os
import shutil
from pathlib import Path

import pytest
import typer
from msgspec.structs import replace
from typer.testing import CliRunner

from ringcheck.cli.compare_options import CriteriaFlags
from ringcheck.cli.execute import execute
from ringcheck.cli.main import app
from ringcheck.cli.options import RunFlags
from ringcheck.report.plain import one_line
from ringcheck.results.gate.baseline import Gate, find_named_baseline
from ringcheck.runner.plan import Description, GatedPlan, RecordingPlan
from ringcheck.store.runs import store_run
from support.cli import in_process, read_result
from support.history import make_run
from support.logs import RECORDED, table
from support.records import HOSTILE, case, sweep


def history(*args, **options):
    return in_process("history", *args, **options)


def history_json(*args):
    return json.loads(CliRunner().invoke(app, ["history", *args, "--json"]).stdout)


def bench(baseline=None, scale=1, expect=0):
    """With given times. The same with real ones is in test_server.py."""

    async def measure(runner):
        for event in (*sweep(scale=scale), case("all_reduce_float_sum")):
            runner.emit(event)

    flags = RunFlags(out=Path("run"))
    plan = RecordingPlan(Description("bench"), measure)
    if baseline:
        gate = Gate(find_named_baseline(baseline), None, CriteriaFlags().resolve())
        plan = GatedPlan(plan, gate.judge)
    with pytest.raises(typer.Exit) as ended:
        execute(plan, flags)
    assert ended.value.exit_code == expect
    return read_result("run")


def test_a_slower_run_fails_against_the_local_history_a_pin_and_a_named_run():
    first = bench("last-good")
    assert [finding["code"] for finding in first["findings"]] == ["no_baseline"]
    id = first["run"]["id"]
    assert id in history("pin", "run").stdout
    second = bench("last-good", scale=2, expect=1)
    assert second["reason"].startswith(f"against pinned run {id}, all_reduce_float_sum is")
    assert "<failure" in Path("run/junit.xml").read_text()
    assert "did not pass" in in_process("bench", "--baseline", "run", expect=2).stderr
    assert bench(id, scale=2, expect=1)["reason"].startswith(f"against run {id}")
    assert [(run["verdict"], run["pinned"]) for run in history_json()["runs"]] == [
        *[("failed", False)] * 2,
        ("passed", True),
    ]
    assert history("import", "run").stdout == "imported 0 runs; 1 already stored\n"
    for said in ("is no longer pinned", "was not pinned"):
        assert history("unpin", id).stdout == f"{id} {said}\n"


def test_a_home_that_cannot_be_written_only_warns(monkeypatch, capsys):
    Path("file").touch()
    monkeypatch.setenv("RINGCHECK_HOME", "file/home")
    bench()
    assert "warning this run is not in the history" in capsys.readouterr().err


def test_a_baseline_that_does_not_exist_is_refused_before_the_run():
    assert "--baseline takes last-good" in in_process("bench", "--baseline", "x", expect=2).stderr
    assert not Path("ringcheck-runs").exists()


def test_an_option_before_a_subcommand_is_refused_and_not_ignored():
    assert "put the options after 'flaky'" in history("--last", 20, "flaky", expect=2).stderr


def test_logs_are_imported_once_and_dated_by_their_files():
    Path("old").mkdir()
    for name in ("perf/one_rank.log", "perf/wrong.log", "perf/usage.log", "junit/gtest.xml"):
        os.utime(shutil.copy(RECORDED / name, "old"), (0, 1_700_000_000))
    shutil.copy("old/one_rank.log", "old/same.log")
    done = history("import", "old")
    assert done.stdout == "imported 3 runs; 1 already stored; 1 file without results\n"
    [trend] = history_json("trend")["trends"]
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
        assert one_line(HOSTILE)[:90] in text
    assert "'all_reduce_float_sum'" in history("trend", "all_reduse_float", expect=2).stderr


def test_a_table_that_cannot_be_read_is_named_and_other_text_does_no_harm():
    log = (RECORDED / "perf" / "broadcast.log").read_text()
    Path("good.log").write_text(f"Zoë 中文\n{log}", "utf-8")
    Path("bad.log").write_text(log.replace("#wrong \n", "#wrong surplus\n"))
    done = history("import", "bad.log", "good.log", expect=2)
    assert done.stdout == "imported 1 run\n"
    assert "bad.log: its rows cannot be read" in done.stderr


def test_too_little_evidence_is_not_called_steady():
    assert "no stored run has tests" in history("flaky").stdout
    for _ in range(4):
        store_run(make_run())
    assert history("changes").stdout == "1 series has fewer than 5 runs, too few to show a change\n"
    store_run(make_run())
    assert history("changes").stdout == "no lasting change in 1 series\n"


def test_every_launch_of_an_imported_log_counts_and_a_dead_log_is_named():
    Path("three.log").write_text("".join(table(times=(100, 200, t)) for t in (400, 800, 800)))
    Path("dead.log").write_text("Killed\n")
    done = history("import", "three.log", "dead.log")
    assert history_json("trend")["trends"][0]["points"][0]["time_us"] == 800
    assert "no results in dead.log" in done.stderr
