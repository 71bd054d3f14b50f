"""The search on real MPI."""

import json
import re
import signal
from pathlib import Path

import pytest

from ringcheck.check.areas import AREAS
from ringcheck.check.generate import Generator
from ringcheck.model.check.program import Call, Communicator, Program, Step
from support.check import (
    SMALL,
    check,
    check_faulty,
    faulty_mpi,
    run_reproducer,
    statuses,
    summaries,
)
from support.cli import in_process, read_result, ringcheck, start_ringcheck
from support.needs import program
from support.slurm import slurm_cluster

ONE_FLOAT, LARGE = "all_reduce, sum, 1 float", "all_reduce, sum, 100 floats, 2 ranks"
FAULTS = {  # the area, the code of the finding, and the line
    "tail": (
        "all_reduce",
        "wrong_values",
        "all_reduce, sum, 100 floats, 1 rank: the last element is not written",
    ),
    "overrun": (
        "all_reduce",
        "stray_write",
        f"{ONE_FLOAT}, 1 rank: it writes 1 byte after the output",
    ),
    "input": (
        "all_reduce",
        "stray_write",
        f"{ONE_FLOAT}, 2 ranks: it changes the element of the input on rank 1",
    ),
    "misaligned": (
        "misaligned",
        "wrong_values",
        f"{ONE_FLOAT}, output misaligned by 4 bytes, 1 rank: the element is .*",
    ),
    "lonely": ("all_reduce", "wrong_values", f"{ONE_FLOAT}, 1 rank: the element is not written"),
    "root": ("roots", "wrong_values", "broadcast, 1 float, root 1, 2 ranks: .*"),
    "barrier": (
        "barrier",
        "broken_barrier",
        "barrier, .*2 ranks: a rank left it before rank . had entered.*",
    ),
    "error": (
        "all_reduce",
        "rank_error",
        "all_reduce, sum, 100 floats, 1 rank: MPI_Allreduce failed: .*",
    ),
    "crash": ("all_reduce", "rank_died", f"{LARGE}: it crashes on rank 1"),
    "heap": (
        "leaks_in_calls",
        "leak",
        f"{ONE_FLOAT}, 1 rank: it leaks 10.. B of host heap per call",
    ),
    "descriptor": (
        "leaks_in_calls",
        "leak",
        f"{ONE_FLOAT}, 1 rank: it leaks 1 descriptor per call",
    ),
    "communicator": (
        "leaks_in_communicators",
        "leak",
        ".*it leaks .* of host heap per communicator",
    ),
    "sometimes": (
        "all_reduce",
        "wrong_values",
        rf"{ONE_FLOAT}, 1 rank: .* \(comes and goes: \d+ of \d+ times\)",
    ),
}


def test_a_healthy_library_passes_with_every_area_accounted_for():
    result = check("--seconds", 6, "--seed", 1, *SMALL)
    covered, cases = result["check"]["areas"], {case["id"]: case for case in result["cases"]}
    assert list(cases) == list(AREAS)
    for area, case in cases.items():
        assert case["status"] == ("passed" if covered[area] else "skipped")
    assert cases["graphs"]["reason"] == "only NCCL and RCCL have them"
    assert all(covered[area] for area in ("persistent", "leaks_in_calls", "splits"))
    assert re.match(r"[\d,]+ calls checked on 2 ranks, seed 1; 35 cases", result["reason"])
    assert result["jobs"][0]["ranks"][0]["libraries"][0]["version"].startswith("MPICH")
    assert "| all_reduce | " in Path("run/summary.md").read_text()
    assert not list(Path("run").glob("repro*"))


def test_an_area_that_the_time_did_not_reach_is_not_passed():
    result = check("--seconds", 0.001, "--seed", 1, expect=1)
    assert result["check"]["programs"] == 1
    case = next(case for case in result["cases"] if case["id"] == "leaks_in_calls")
    assert (case["status"], case["reason"]) == ("not_run", "no call covered it; raise --seconds")


def test_open_mpi_skips_what_it_lacks():
    program("mpirun.openmpi", "openmpi-bin")
    # One program, since Open MPI 4.1 has real faults that take long to shrink.
    result = check("--launcher", "openmpi", "--seconds", 0.001, "--seed", 1, expect=1)
    assert statuses(result)["persistent"] == "skipped"
    assert result["check"]["calls"] > 20


def test_huge_counts_are_skipped_where_no_call_can_have_them():
    program("mpirun.openmpi", "openmpi-bin")
    extent = ("--ranks", 1, "--max-bytes", "2049M", "--seconds", 0.001, "--seed", 1)
    result = check("--launcher", "openmpi", *extent, expect=1)
    assert statuses(result)["huge_counts"] == "skipped"


@pytest.mark.xdist_group("slurm")
def test_several_hosts():
    with slurm_cluster(2) as cluster:
        result = check_faulty("input", **cluster.inside("--nodes", 2))
    assert [rank["host"] for rank in result["jobs"][0]["ranks"]] == ["n1", "n2"]
    assert result["check"]["faults"][0]["ranks"] == [1]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_said_once_in_one_line_with_a_reproducer(fault):
    area, code, line = FAULTS[fault]
    seed = 4 if fault == "barrier" else 1  # with 1, two ranks first meet in one after 1,400 calls
    result = check_faulty(fault, "--seed", seed, seconds=3)
    found, *others = result["check"]["faults"]
    assert not others or fault == "barrier"  # whose symptom is a race, which may stop the shrinking
    assert re.fullmatch(line, found["summary"])
    assert (found["area"], result["findings"][0]["code"]) == (area, code)
    assert statuses(result)[area] == ("crashed" if fault == "crash" else "failed")
    ranks = found["program"]["ranks"]
    assert run_reproducer("run/repro1.c", ranks, fault).returncode != 0
    assert run_reproducer("run/repro1.c", ranks).stdout == "all is right\n"


def test_a_hang_is_shrunk_and_its_rank_named():
    result = check_faulty("hang", "--timeout", 2)
    found = result["check"]["faults"][0]
    assert found["summary"].startswith("all_reduce, sum, ")
    assert (found["ranks"], statuses(result)["all_reduce"]) == ([1], "timed_out")


def test_the_search_goes_on_after_a_fault():
    result = check_faulty("crash,root,overrun", seconds=4)
    assert {fault["area"] for fault in result["check"]["faults"]} == {"all_reduce", "roots"}
    assert len(summaries(result)) == 3
    assert statuses(result)["all_gather"] == "passed"
    page = Path("run/report.html").read_text()
    assert all(f"repro{number}.c" in page for number in (1, 2, 3))


def test_a_fault_that_needs_a_call_of_an_earlier_program_keeps_it_and_is_listed_once(monkeypatch):
    calls = (Call(op=op, dtype=t, count=9) for t in ("int8", "double") for op in ("max", "sum"))
    programs = [(Program(ranks=2, steps=(Step(calls=(call,)),)), False) for call in calls]
    monkeypatch.setattr(Generator, "programs", lambda _: programs)
    library = ("--library", faulty_mpi(), "--env", "FAULTS=stale")
    in_process("check", *library, "--out", "run", expect=1)
    [line] = summaries(read_result("run"))
    assert line.startswith("all_reduce, max, 1 float; then all_reduce, sum, 1 float, 2 ranks: ")
    assert run_reproducer("run/repro1.c", 2, "stale").returncode != 0


def test_a_rank_that_comes_late_does_not_hide_a_broken_barrier(monkeypatch):
    steps = (Step(calls=(Call(count=1),)), Step(calls=(Call(collective="barrier", count=0),)))
    monkeypatch.setattr(
        Generator, "programs", lambda _: [(Program(ranks=2, steps=steps), False)] * 8
    )
    library = ("--library", faulty_mpi(), "--env", "FAULTS=barrier,dawdle")
    in_process("check", *library, "--out", "run", expect=1)
    assert statuses(read_result("run"))["barrier"] == "failed"


def test_calls_of_a_rank_that_is_alone_pass_no_area(monkeypatch):
    alone = Communicator(groups=((0,), (1,)), origin="split")
    calls = Call(collective="barrier", count=0, communicator=1), Call(count=9, communicator=1)
    step = Step(calls=calls)
    only = Program(ranks=2, communicators=(alone,), steps=(step,))
    monkeypatch.setattr(Generator, "programs", lambda _: [(only, False)])
    in_process("check", "--out", "run", expect=1)
    found = statuses(read_result("run"))
    assert {found[area] for area in ("barrier", "all_reduce", "leaks_in_calls")} == {"not_run"}


def test_a_crash_at_shutdown_fails_the_run():
    result = check_faulty("shutdown", seconds=0.2)
    assert "shutdown" in result["reason"]


def test_ranks_that_never_start_check_nothing():
    result = check("--launcher-args", "-no-such-flag", "--seconds", 1, expect=1)
    assert set(statuses(result).values()) == {"not_run"}


def test_ctrl_c_keeps_the_faults_so_far():
    arguments = ("--library", faulty_mpi(), "--env", "FAULTS=tail", "--seconds", 3600)
    with start_ringcheck("check", *arguments, "--out", "run") as run:
        assert run.stdout.readline().startswith("fault 1: all_reduce")
        run.send_signal(signal.SIGINT)
        run.communicate()
    result = read_result("run")
    assert (run.returncode, statuses(result)["all_reduce"]) == (130, "failed")


def test_a_new_run_removes_the_old_reproducers():
    check_faulty("tail", seconds=0.5)
    Path("run/repro-notes.txt").write_text("mine")
    check("--seconds", 0.001, expect=1)
    assert [path.name for path in Path("run").glob("repro*")] == ["repro-notes.txt"]


def test_calls_that_cannot_fit_are_refused():
    done = in_process("check", "--max-bytes", "100000G", expect=2)
    assert "do not fit" in done.stderr


def test_a_report_of_two_checks_fails_with_either_and_shows_neither_as_the_whole():
    check_faulty("tail", seconds=0.5)
    check("--seconds", 0.001, out="other", expect=1)
    merged = json.loads(ringcheck("report", "other", "run", "--json", expect=1).stdout)
    assert (len(merged["cases"]), merged.get("check")) == (2 * len(AREAS), None)
