"""Every command that reads results takes a run by any of its names, and logs as well."""

import json
import shutil
from pathlib import Path

import pytest

from ringcheck import compare, read_files
from ringcheck.results.combine import load_result
from ringcheck.results.gate.baseline import find_named_baseline
from ringcheck.store.runs import list_runs, store_run
from support.cli import in_process, ringcheck
from support.logs import table
from support.records import case, sweep, write_run


def stored_run():
    result = write_run("run", *sweep(), case("all_reduce_float_sum"), command="bench")
    in_process("report", "run")
    return result


def by_directory():
    stored_run()
    return "run"


def by_result_file():
    return f"{by_directory()}/result.json"


def by_renamed_result():
    return shutil.move(by_result_file(), "nightly.json")


def by_result_without_record():
    Path(by_directory(), "events.jsonl").unlink()
    return "run"


def by_id_of_directory():
    id = stored_run().run.id
    shutil.move("run", Path("ringcheck-runs", id))
    return id


def by_id_in_history():
    return store_run(stored_run()).id


def by_log():
    Path("a.log").write_text(table())
    return "a.log"


@pytest.mark.parametrize(
    "make",
    [
        by_directory,
        by_result_file,
        by_renamed_result,
        by_result_without_record,
        by_id_of_directory,
        by_id_in_history,
        by_log,
    ],
)
def test_every_command_takes_every_name(make):
    name = make()
    in_process("report", name, "-o", "report.json")
    assert len(json.loads(Path("report.json").read_text())["benchmarks"]) == 1
    assert "no failure shows in 1 file" in in_process("explain", name).stdout
    assert compare(name, name, tolerance=0.05).verdict == "passed"
    assert len(find_named_baseline(name).benchmarks) == 1
    ringcheck("publish", name, env={"GITHUB_ACTIONS": "true", "GITHUB_OUTPUT": "outputs"})
    assert "passed" in Path("outputs").read_text()
    in_process("history", "import", name)
    in_process("history", "pin", name)
    assert [run.pinned for run in list_runs(limit=9)] == [True]


def test_a_name_that_stands_for_no_results_is_refused():
    Path("notes.txt").write_text("nothing of interest\n")
    assert "holds no results" in in_process("publish", "notes.txt", expect=2).stderr
    assert "no run in `ringcheck history`" in in_process("report", "20260101", expect=2).stderr


def merged_run_that_quotes_a_failure():
    quoted = case("b", "known_failure", reason="NCCL WARN Duplicate GPU detected")
    write_run("runs/1", case("a"), quoted, shard="1/2")
    write_run("runs/2", case("c"), shard="2/2")
    in_process("report", "runs", "--out", "merged")
    assert "Duplicate GPU" in Path("merged/report.html").read_text()


def test_our_own_reports_are_not_read_as_logs():
    merged_run_that_quotes_a_failure()
    for names in (["merged"], sorted(Path("merged").iterdir())):
        assert [(file.kind, file.verdict) for file in read_files(*names)] == [("run", "passed")]
    Path("copies").mkdir()
    shutil.copy("merged/report.html", "copies/page")
    shutil.copy("merged/summary.md", "copies/summary")
    assert [(file.kind, file.findings) for file in read_files("copies")] == [("unknown", ())] * 2


def test_a_merged_run_counts_in_a_folder_only_where_its_parts_are_not():
    merged_run_that_quotes_a_failure()
    shutil.copytree("merged", "runs/all")
    shutil.copytree("merged", "artifacts/all")
    assert len(load_result("runs").result.cases) == len(load_result("artifacts").result.cases) == 3


def test_a_result_on_standard_input_is_the_whole_run():
    result = Path(by_result_file()).read_text()
    assert ringcheck("report", "-", "--json", input=result).stdout == result
