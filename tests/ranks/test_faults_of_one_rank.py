"""Only rank 1 goes wrong, on real MPIs."""

from pathlib import Path

import pytest

from support.frameworks import Run, noted_pids
from support.ranks import faulty_tests, mpi_flags, mpi_gtest, write_tests

QUICKLY = ("--ranks", 2, "--grace", 0.3, "--seed", 1)
HANG_LIMIT = ("--timeout", 3)
ALL_FINISH = ("*_fails_after", "*_all_*")


def assert_charged(run, id, status, *words):
    case = run.cases[id]
    assert (case["status"], case["reason"][:7]) == (status, "rank 1:"), case
    for word in words:
        assert word in case["reason"]
    return case


def assert_innocent(run, count):
    assert [s for id, s in run.statuses.items() if "nnocent" in id] == ["passed"] * count
    assert noted_pids()


@pytest.mark.parametrize("mpi", ["mpich", "openmpi"])
def test_pytest(mpi):
    others = [f"--exclude={glob}" for glob in ("*_extra_*", *ALL_FINISH)]
    flags = (*QUICKLY, *HANG_LIMIT, *mpi_flags(mpi), *others)
    run = Run("--pytest", faulty_tests(), *flags, expect=1)
    assert_innocent(run, 6)
    test = "test_faults.py::test_"
    early = assert_charged(run, f"{test}fails_before", "failed", "too early", "rank 0 had not")
    assert early["output"].startswith("--- rank 1 ---")
    assert "in all_ranks_here" in early["output"].partition("--- rank 0 ---")[2]
    assert "pluggy" not in early["output"]
    assert "mpiexec" in early["rerun"]
    assert_charged(run, f"{test}skips", "skipped", "no device")
    assert_charged(run, f"{test}segfaults", "crashed", "SIGSEGV")
    assert_charged(run, f"{test}hangs", "timed_out")
    assert run.findings.keys() == {"hang"}
    assert run.findings["hang"]["ranks"] == [1]
    assert "test_hangs" in Path("run", run.findings["hang"]["evidence"]["path"]).read_text()


@pytest.mark.parametrize("mpi", ["mpich", "openmpi"])
def test_ranks_that_all_finish_a_test_wait_out_no_grace_period(mpi):
    chosen = [f"--filter={glob}" for glob in ("*innocent*", *ALL_FINISH)]
    flags = ("--ranks", 2, "--grace", 3600, "--seed", 1, *mpi_flags(mpi), *chosen)
    run = Run("--pytest", faulty_tests(), *flags, expect=1)
    assert_innocent(run, 6)
    test = "test_faults.py::test_"
    assert_charged(run, f"{test}fails_after", "failed", "too late", "rank 0 passed")
    assert run.cases[f"{test}all_skip"]["reason"] == "nobody can"
    assert run.cases[f"{test}all_fail"]["reason"] == "ranks 0-1: ValueError: everywhere"


@pytest.mark.parametrize("mpi", ["mpich", "openmpi5"])
def test_a_rank_that_leaves_is_reported_long_before_the_timeout(mpi):
    chosen = ("--filter", "*_extra_*", "--filter", "*innocent*")
    run = Run("--pytest", faulty_tests(), *QUICKLY, *mpi_flags(mpi), *chosen, expect=1)
    assert_innocent(run, 6)
    test = "test_faults.py::test_extra_"
    assert_charged(run, f"{test}exits", "crashed", "status 0")
    # Hydra may kill the job before the message of MPI_Abort is out. Then nobody is singled out.
    aborted = run.cases[f"{test}aborts"]
    assert aborted["status"] == "crashed"
    assert aborted["reason"].startswith(
        ("rank 1: it called MPI_Abort", "ranks 0-1: the process was lost")
    )
    assert_charged(run, f"{test}never_tears_down", "failed", "too early")


def test_gtest_on_open_mpi():
    chosen = ("--filter", "Innocent.*", "--filter", "*Before")
    run = Run("--gtest", mpi_gtest("openmpi"), *QUICKLY, *chosen, expect=1)
    assert_innocent(run, 4)
    assert_charged(run, "Guilty.FailsBefore", "failed", "too early", "rank 0 had not finished")


def test_gtest_on_mpich():
    run = Run("--gtest", mpi_gtest("mpich"), *QUICKLY, *HANG_LIMIT, expect=1)
    assert_innocent(run, 4)
    assert_charged(run, "Guilty.FailsBefore", "failed", "too early", "rank 0 had not finished")
    assert_charged(run, "Guilty.FailsAfter", "failed", "too late")
    assert_charged(run, "Guilty.Skips", "skipped", "no device")
    assert_charged(run, "Guilty.Segfaults", "crashed", "SIGSEGV")
    assert_charged(run, "Guilty.Hangs", "timed_out")
    assert_charged(run, "Unprepared.A", "failed", "no fixture")
    assert_charged(run, "Unprepared.B", "failed", "no fixture")


def test_a_gtest_rank_that_prints_nothing_still_counts():
    silent = ("--gtest", mpi_gtest("mpich"), *QUICKLY, "--env", "ONLY_RANK_0_PRINTS=1")
    chosen = ("--filter", "Innocent.*", "--filter", "*After", "--filter", "*Segfaults")
    run = Run(*silent, *chosen, expect=1)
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
import os, time, pytest
@pytest.hookimpl(tryfirst=True)
def pytest_runtest_logstart(nodeid):
    if os.environ["RINGCHECK_RANK"] == "1":
        while not os.path.exists("begun"):
            time.sleep(0.05)
        os.kill(os.getppid(), 9)  # its escort, as a launcher does
        time.sleep(60)
""",
    )
    write_tests(
        "t/test_lost.py",
        """
import time
def test_waits():
    time.sleep(0.5), open("begun", "w").close(), time.sleep(60)
""",
    )
    run = Run("--pytest", "t", *QUICKLY, "--launcher", "mpich", expect=1)
    [case] = run.cases.values()
    named, _, what = case["reason"].partition(": ")
    assert named in ("rank 1", "ranks 0-1")  # by how soon the launcher kills the rest
    assert what.startswith("the process was lost while this test ran")
