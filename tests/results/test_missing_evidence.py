"""What is missing among the inputs of `compare`, `explain` and `report` is never passed over."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

from ringcheck import compare
from ringcheck.model.run import events
from support.cli import in_process
from support.logs import RECORDED, debug, table
from support.records import case, job, sweep, write_run

TOPOLOGY = RECORDED / "nccl2.30_one_host/search.topo.xml"
UNFINISHED = debug(
    "ncclCommInitRank comm 0x1 rank 0 nranks 2 cudaDev 0 busId 60 commId 0x2 - Init START"
)


@pytest.fixture(autouse=True)
def sides(isolated):
    for side in ("old", "new"):
        Path(side).mkdir()
        for launch in range(4):
            text = table(times=[time + launch / 10 for time in (100, 200, 400)])
            Path(side, f"{launch}.log").write_text(text)


@pytest.mark.parametrize(
    ("name", "content", "status"),
    [
        ("9.log", b"", 1),
        ("9.log", b"\xef\xbb\xbf \r\n", 1),
        ("9.log", b"\0\0\0", 1),
        ("9.log.gz", gzip.compress(b"", mtime=0), 1),
        ("9.txt", b"", 1),
        ("9.csv", b"", 1),
        ("job.o17", b"", 1),
        ("9.log", b"Killed\n", 1),
        ("9.txt", b"Killed\n", 1),
        ("0.err", b"Killed\n", 1),
        ("9.log", b"No such file or directory\n", 1),
        ("9", b"bash: ./all_reduce_perf: No such file or directory\n", 1),
        ("9.log", b"CUDA error: out of memory\n", 1),
        ("9.log", UNFINISHED.encode(), 1),
        ("slurm-9.out", b"Loading modules\n", 3),
    ],
)
def test_a_dead_launch_is_named_and_denies_the_pass(name, content, status):
    Path("new", name).write_bytes(content)
    for candidate in ["new"], Path("new").iterdir():
        done = in_process("compare", "--baseline", "old", "--candidate", *candidate, expect=status)
        assert f"new/{name}" in done.stdout.splitlines()[-1]
    swapped = compare("new", "old")
    assert (swapped.verdict, f"new/{name}" in swapped.notes[0]) == ("passed", True)


def test_files_that_are_no_logs_are_passed_over_by_name():
    others = {"README.md": "Killed\n", "run.sh": "", "env.txt": "A=1\n", "0.err": "", ".keep": ""}
    others |= {"topo.xml": TOPOLOGY.read_text(), "nccl.7.log": debug("Using network IB")}
    others["1.log.err"] = ""
    for name, text in others.items():
        Path("new", name).write_text(text)
    for candidate in "new", list(Path("new").iterdir()):
        found = compare("old", candidate)
        assert (found.verdict, "not compared" in found.reason) == ("passed", False)
        assert all(f"new/{name}" in found.notes[0] for name in others)
    Path("new/README.md").unlink()
    in_process("report", "new")
    in_process("explain", "new")


def test_a_death_after_a_table_fails_the_candidate():
    Path("new/0.log").write_text(table() + "Illegal instruction\n")
    assert compare("old", "new").verdict == "failed"


def test_a_table_without_a_footer_must_reach_the_baselines_sizes():
    head = "# OSU MPI Latency Test v7.5\n# Size  Latency (us)\n8 1.00\n"
    Path("whole").write_text(head + "16 1.00\n")
    Path("cut").write_text(head)
    assert "may have died" in compare("whole", "cut", tolerance=0.05).reason
    assert compare("cut", "whole", tolerance=0.05).verdict == "passed"


@pytest.mark.parametrize(
    ("middle", "end", "verdict"),
    [
        ([*sweep()], False, "failed"),
        ([*sweep(), case("all_gather_float", "not_run")], True, "failed"),
        ([], events.RunEnded(at=1.0, refusal="no such host"), "no_verdict"),
    ],
)
def test_a_run_of_the_candidate_that_did_not_finish_denies_the_pass(middle, end, verdict):
    for name in ("before", "after/1"):
        write_run(name, *sweep(), case("all_reduce_float_sum"), command="bench")
    write_run("after/2", *middle, end=end, command="bench")
    found = compare("before", "after", tolerance=0.05)
    assert (found.verdict, "after/2" in found.reason) == (verdict, True)


def test_links_are_followed_to_runs_and_missed_if_broken():
    write_run("runs/1", case("a"))
    write_run("elsewhere", case("b", "failed"))
    Path("runs/2").symlink_to("../elsewhere")
    in_process("report", "runs", expect=1)
    Path("new/9.log").symlink_to("gone")
    done = in_process("compare", "--baseline", "old", "--candidate", "new", expect=2)
    assert "cannot read new/9.log" in done.stderr


@pytest.mark.parametrize(
    "setup",
    [TOPOLOGY, RECORDED / "nccl2.30_one_host/search.graph.xml", "debug.log", "narrow.xml"],
)
def test_a_setup_alone_is_no_pass_and_takes_none_away(setup):
    Path("debug.log").write_text(debug("Using network IB"))
    Path("narrow.xml").write_text('<system><pci link_width="1"><gpu dev="0"/></pci></system>')
    assert "NO VERDICT: nothing was tested" in in_process("report", setup, expect=3).stdout
    in_process("explain", setup)
    write_run("run", case("a"))
    write_run("skipped", case("a", "skipped"))
    for other in "run", "new":
        in_process("report", other, setup)
    for command in "report", "explain":
        for other in "skipped", RECORDED / "junit/gtest_filter_matches_nothing.xml":
            in_process(command, other, setup, expect=3)


@pytest.mark.parametrize("command", ["explain", "report"])
@pytest.mark.parametrize(
    ("name", "text"),
    [("9.log", ""), ("junit.xml", ""), ("events.jsonl", ""), ("9.log", UNFINISHED)],
)
def test_other_results_do_not_pass_for_a_dead_log(command, name, text):
    write_run("all/run", case("a"))
    Path("all", name).write_text(text)
    assert f"all/{name}" in in_process(command, "all", expect=3).stdout.splitlines()[-1]


def test_a_report_names_a_file_that_lists_no_test():
    shutil.copy(RECORDED / "junit/gtest_filter_matches_nothing.xml", "new/none.xml")
    assert "new/none.xml lists no test" in in_process("report", "new").stdout


def test_a_run_without_a_verdict_keeps_it_in_explain():
    write_run("run", end=events.RunEnded(at=1.0, refusal="no such host"))
    Path("run/logs/0001-probe.log").write_text(table())
    assert "NO VERDICT: no such host" in in_process("explain", "run", "new", expect=3).stdout


def test_the_crash_of_a_known_failure_does_not_fail_its_run_in_explain():
    write_run("run", *job(1), case("a"), case("b", "known_failure"))
    Path("run/logs/0001-unit.log").write_text("Aborted (core dumped)\n")
    in_process("explain", "run")


@pytest.mark.parametrize("command", ["explain", "report"])
def test_a_result_file_does_not_pass_on_its_word_alone(command):
    write_run("run", case("a"))
    in_process("report", "run", "-o", "copy.json")
    document = json.loads(Path("copy.json").read_text())
    Path("copy.json").write_text(json.dumps({**document, "cases": []}))
    assert "no run can have" in in_process(command, "copy.json", expect=2).stderr
