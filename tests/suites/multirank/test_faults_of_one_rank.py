"""Only rank 1 goes wrong. Each fault meets both frameworks and both MPIs, in some pairing."""

from pathlib import Path

import pytest

from support.frameworks import Run, noted_pids
from support.needs import program
from support.ranks import faulty_tests, mpi_flags, mpi_gtest, write_tests

SEED = ("--seed", 50)  # innocent tests come between the faults, and need no launch after the last
QUICKLY = ("--ranks", 2, "--grace", 0.1, *SEED)
TEST = "test_faults.py::test_"


def only(*names):
    return [f"--filter=*{name}" for name in ("nnocent*", *names)]


def assert_charged(run, id, status, *words):
    case = run.cases[id]
    assert (case["status"], case["reason"][:7]) == (status, "rank 1:"), case
    for word in words:
        assert word in case["reason"]
    return case


def assert_innocent(run, count):
    assert [s for id, s in run.statuses.items() if "nnocent" in id] == ["passed"] * count
    assert noted_pids()


def assert_aborted(case):
    """The rank's exit, its message and the launcher's kill race. The kill singles nobody out."""
    ways = ("rank 1: it called MPI_Abort", "rank 1: the process exited with status 7")
    assert case["status"] == "crashed"
    assert case["reason"].startswith((*ways, "ranks 0-1: the process was lost"))


def test_pytest_on_open_mpi():
    chosen = only("fails_before", "skips", "segfaults", "hangs")
    run = Run("--pytest", faulty_tests(), *QUICKLY, *mpi_flags("openmpi"), *chosen, expect=1)
    assert_innocent(run, 6)
    early = assert_charged(run, f"{TEST}fails_before", "failed", "too early", "rank 0 had not")
    assert early["output"].startswith("--- rank 1 ---")
    assert "in all_ranks_here" in early["output"].partition("--- rank 0 ---")[2]
    assert "pluggy" not in early["output"]
    assert "mpiexec" in early["rerun"]
    assert_charged(run, f"{TEST}skips", "skipped", "no device")
    assert_charged(run, f"{TEST}segfaults", "crashed", "SIGSEGV")
    assert_charged(run, f"{TEST}hangs", "timed_out")
    assert run.findings.keys() == {"hang"}
    assert run.findings["hang"]["ranks"] == [1]
    assert "test_hangs" in Path("run", run.findings["hang"]["evidence"]["path"]).read_text()


def test_ranks_that_all_finish_a_test_wait_out_no_grace_period():
    flags = ("--ranks", 2, "--grace", 3600, *SEED, *mpi_flags("mpich"))
    run = Run("--pytest", faulty_tests(), *flags, *only("fails_after", "_all_*"), expect=1)
    assert_innocent(run, 6)
    assert_charged(run, f"{TEST}fails_after", "failed", "too late", "rank 0 passed")
    assert run.cases[f"{TEST}all_skip"]["reason"] == "nobody can"
    assert run.cases[f"{TEST}all_fail"]["reason"] == "ranks 0-1: ValueError: everywhere"


def test_a_rank_that_leaves_is_reported_long_before_the_timeout():
    chosen = only("exits", "never_tears_down")
    run = Run("--pytest", faulty_tests(), *QUICKLY, *mpi_flags("openmpi5"), *chosen, expect=1)
    assert_innocent(run, 6)
    assert_charged(run, f"{TEST}exits", "crashed", "status 0")
    assert_charged(run, f"{TEST}never_tears_down", "failed", "too early")


def test_gtest_on_open_mpi():
    run = Run(
        "--gtest", mpi_gtest("openmpi"), *QUICKLY, *only("Before", "After", "Aborts"), expect=1
    )
    assert_innocent(run, 4)
    assert_aborted(run.cases["Guilty.Aborts"])
    assert_charged(run, "Guilty.FailsBefore", "failed", "too early", "rank 0 had not finished")
    assert_charged(run, "Guilty.FailsAfter", "failed", "too late")


def test_gtest_on_mpich():
    program("gdb", "gdb")
    run = Run("--gtest", mpi_gtest("mpich"), *QUICKLY, expect=1)
    assert_innocent(run, 4)
    assert_charged(run, "Guilty.FailsBefore", "failed", "too early", "rank 0 had not finished")
    assert_charged(run, "Guilty.FailsAfter", "failed", "too late")
    assert_charged(run, "Guilty.Skips", "skipped", "no device")
    assert_charged(run, "Guilty.Segfaults", "crashed", "SIGSEGV")
    assert_charged(run, "Guilty.Hangs", "timed_out")
    assert_aborted(run.cases["Guilty.Aborts"])
    assert_charged(run, "Unprepared.A", "failed", "no fixture")
    assert_charged(run, "Unprepared.B", "failed", "no fixture")


def test_a_gtest_rank_that_prints_nothing_still_counts():
    silent = ("--gtest", mpi_gtest("mpich"), *QUICKLY, "--env", "ONLY_RANK_0_PRINTS=1")
    run = Run(*silent, *only("After", "Segfaults"), expect=1)
    assert_innocent(run, 4)
    assert_charged(run, "Guilty.FailsAfter", "failed", "too late")
    assert_charged(run, "Guilty.Segfaults", "crashed", "SIGSEGV")


HEAD = "import pytest\nfrom mpi4py.MPI import COMM_WORLD as world\n"
MEET = "    assert world.allgather(n) == [n, n]\n"


@pytest.mark.parametrize("mpi", ["mpich", "openmpi"])
def test_ranks_that_collect_differently(mpi):
    each = "@pytest.mark.parametrize('n', {})\ndef test_it(n):\n" + MEET
    broken = "assert world.rank != 1, 'no driver'\n"
    write_tests("t/test_a_order.py", HEAD + each.format("[1, 2][::-1 if world.rank else 1]"))
    write_tests("t/test_b_fewer.py", HEAD + each.format("[3, 4][:2 - world.rank]"))
    write_tests("t/test_c_import.py", HEAD + broken + each.format([5]))
    write_tests("t/test_d_waits.py", HEAD + broken + "world.Barrier()\n" + each.format([6]))
    write_tests("t/test_e_fine.py", HEAD + each.format([7]))
    run = Run("--pytest", "t", *QUICKLY, *mpi_flags(mpi), expect=1)
    assert {id.partition("test_")[2]: status for id, status in run.statuses.items()} == {
        "a_order.py::test_it[1]": "passed",
        "a_order.py::test_it[2]": "passed",
        "b_fewer.py::test_it[3]": "passed",
        "b_fewer.py::test_it[4]": "failed",
        "c_import.py": "failed",
        "d_waits.py": "failed",
        "e_fine.py::test_it[7]": "passed",
    }
    assert "rank 1 did not collect" in run.cases["t/test_b_fewer.py::test_it[4]"]["reason"]
    assert "no driver" in assert_charged(run, "t/test_c_import.py", "failed")["output"]
    assert_charged(run, "t/test_d_waits.py", "failed")
    order = run.findings["ranks_collect_differently"]
    assert order["ranks"] == [1]
    assert "rank 1 has t/test_a_order.py::test_it[2]" in order["message"]


def test_a_rank_that_is_lost_before_its_start_is_heard_puts_no_blame_on_the_others():
    write_tests(
        "t/conftest.py",
        """
import os, pathlib, time, pytest
@pytest.hookimpl(tryfirst=True)
def pytest_runtest_logstart(nodeid):
    if os.environ["RINGCHECK_RANK"] == "1":
        logs = list(pathlib.Path("run/logs").glob("*.log"))
        while not any("[rank 0] begun" in log.read_text() for log in logs):
            time.sleep(0.01)
        os.killpg(0, 9)  # with its escort, as a launcher does
""",
    )
    write_tests(
        "t/test_lost.py",
        """
import time
def test_waits():
    print("begun"), time.sleep(60)
""",
    )
    run = Run("--pytest", "t", *QUICKLY, "--launcher", "mpich", expect=1)
    [case] = run.cases.values()
    named, _, what = case["reason"].partition(": ")
    assert named in ("rank 1", "ranks 0-1")  # by how soon the launcher kills the rest
    assert what.startswith("the process was lost while this test ran")
