import json
from pathlib import Path

from ringcheck import read_files
from ringcheck.explain.diagnose import diagnose
from ringcheck.model.run.events import FindingMade
from ringcheck.model.run.findings import Finding
from support.cli import in_process, ringcheck
from support.jobs import Job, steps, write
from support.logs import table
from support.needs import ROOT
from support.records import case, job, write_run

HUNG = Job([steps()[: 9 if rank == 2 else None] for rank in range(4)])


def test_json_lists_each_job_with_its_files_and_its_cause():
    HUNG.write("all/hung", "log pickle")
    write("all", {"fine.log": table()})
    document = json.loads(ringcheck("explain", "all", "--json", expect=1).stdout)
    fine, hung = document["jobs"]
    assert fine == {"files": ["all/fine.log"], "cause": None}
    assert fine["files"] + hung["files"] == [file["path"] for file in document["files"]]
    assert (hung["cause"]["ranks"], hung["cause"]["hosts"]) == ([2], ["n1"])


def test_the_terminal_shows_one_diagnosis_and_folds_the_rest():
    shown = in_process("explain", HUNG.write("job", "log pickle"), expect=1).stdout
    assert shown.count("try: ") == 1
    assert "  also [collective_timeout]" in shown
    assert "trace_1" not in shown
    assert shown.splitlines()[-1].endswith("(at fault: rank 2 on n1)")


def test_empty_files_beside_a_failure_add_nothing():
    folder = write(HUNG.write("job", "log"), {"0/stdout.log": ""})
    shown = in_process("explain", folder, expect=1).stdout
    assert "stdout.log  not recognised" in shown
    assert "is empty" not in shown


def test_the_python_api_sees_a_hang_that_only_the_files_together_show():
    assert "failed" in {file.verdict for file in read_files(HUNG.write("job", "pickle"))}


def test_a_launch_gets_the_same_diagnosis():
    cause = diagnose(sorted(Path(HUNG.write("job", "log debug")).iterdir()))[0]
    assert (cause.code, cause.ranks, cause.hosts) == ("rank_absent", (2,), ("n1",))


def test_many_healthy_files_get_a_summary_and_a_failed_one_is_shown():
    write("all", {f"{number}.log": table() for number in range(40)})
    shown = in_process("explain", "all").stdout
    assert len(shown.splitlines()) < 12
    assert "40 benchmarks, peak 41.94 GB/s" in shown
    write("all", {"7.log": table().replace("0 OK", "1 FAILED")})
    assert "all/7.log  nccl-tests" in in_process("explain", "all", expect=1).stdout
    assert in_process("explain", "all", "--verbose", expect=1).stdout.count(".log  nccl") == 40


def test_files_whose_names_differ_only_in_bad_bytes_both_count():
    write("all", {"\udcfe.log": table().replace("0 OK", "1 FAILED")})
    write("all", {"\udcff.log": table()})
    in_process("explain", "all", expect=1)


def test_a_run_that_hung_shows_the_hang_and_not_the_kill_that_ended_it():
    hang = FindingMade(finding=Finding.of("hang", "rank 2 hung in test_sum", severity="warning"))
    write_run("run", *job(1), case("test_sum", "timed_out", job=1), hang)
    killed = "YOUR APPLICATION TERMINATED WITH THE EXIT STRING: Killed (signal 9)\n"
    write("run/logs", {"0001-unit.log": killed})
    shown = in_process("explain", "run", expect=1).stdout
    assert "[hang] rank 2 hung" in shown
    assert "rank_died" not in shown


def test_one_dump_of_four_blames_no_rank_whose_dump_is_missing():
    dump = ROOT / "tests" / "recorded" / "jobs" / "absent" / "nccl_trace_rank_0"
    said = in_process("explain", dump, expect=3).stdout
    assert "rank 0 waits in collective 4" in said
    assert "at fault" not in said
