"""The job that ranks run in: its size, its launcher and its library."""

from pathlib import Path

import pytest

from support.frameworks import Run, gtest_binary, journal, refusal
from support.libraries import faulty_mpi
from support.needs import program
from support.ranks import mpi_gtest, write_tests

NOTES_ITS_TURN = """
import os, time, pytest
@pytest.mark.parametrize("n", range(3))
def test_turn(n):
    rank, size = os.environ["RINGCHECK_RANK"], os.environ["RINGCHECK_SIZE"]
    assert "RINGCHECK_HUB_TOKEN" not in os.environ
    time.sleep(0.05 * int(rank))
    with open(os.environ["JOURNAL"], "a") as journal:
        print(size, n, file=journal)
"""
IMPORTS_MPI_LATE = """
def test_sum():
    from array import array
    from mpi4py.MPI import COMM_WORLD as world
    total = array("f", [0])
    world.Allreduce(array("f", [1]), total)
    assert total[0] == world.size
"""


def test_each_count_of_ranks_is_a_suite():
    chosen = ("--gtest", gtest_binary(), "--filter", "Many/*/1?")
    run = Run(*chosen, "--ranks", "2,3", "--launcher", "local", "-j", 1)
    suites = [case["suite"] for case in run.result["cases"]]
    assert sorted(suites) == ["ring_tests on 2 ranks"] * 2 + ["ring_tests on 3 ranks"] * 2
    assert len(journal()) == 10


def test_worlds_of_one_rank_fail_in_pytest():
    tests = write_tests("test_sum.py", IMPORTS_MPI_LATE)
    run = Run("--pytest", tests, "--ranks", 2, "--launcher", "local", expect=1)
    assert run.statuses == {"test_sum.py::test_sum": "failed"}
    assert "local started 2 separate jobs" in run.findings["separate_jobs"]["message"]


@pytest.mark.parametrize(("mpi", "launcher"), [("mpich", "openmpi"), ("openmpi", "mpich")])
def test_worlds_of_one_rank_fail_in_gtest_and_a_repeat_keeps_the_launcher(mpi, launcher):
    run = Run("--gtest", mpi_gtest(mpi), "--ranks", 2, "--launcher", launcher, expect=1)
    for each in (run, Run("--rerun-failed", "run", expect=1, out="again")):
        assert "which cannot join it" in each.findings["separate_jobs"]["message"]
        assert set(each.statuses.values()) == {"failed"}


@pytest.mark.parametrize(
    ("arguments", "code"), [("-n 1", "missing_ranks"), ("--no-such-flag", "launch_failed")]
)
def test_a_launcher_that_starts_another_job_is_caught(arguments, code):
    flags = ("--ranks", 2, f"--launcher-args={arguments}")
    assert Run("--gtest", mpi_gtest("openmpi"), *flags, expect=1).findings.keys() == {code}


def test_all_ranks_run_each_test_before_the_next_and_on_the_named_library():
    tests, library = write_tests("a/test_it.py", NOTES_ITS_TURN + IMPORTS_MPI_LATE), faulty_mpi()
    run = Run("--pytest", tests, "--ranks", 2, "--library", library, "-j", 1, out="a/../run")
    notes = journal()
    assert len(notes) == 6
    assert notes == sorted(notes, key=notes.index)
    served = {
        rank["rank"]
        for rank in run.result["jobs"][-1]["ranks"]
        if str(library) in [each["path"] for each in rank["libraries"]]
    }
    assert served == {0, 1}


def test_mpi4py_runs_on_debians_mpich():
    program("mpiexec.mpich", "mpich")
    library = next(Path("/usr/lib").glob("*/libmpich.so.12"))
    tests = write_tests("test_sum.py", IMPORTS_MPI_LATE)
    ranks = Run("--pytest", tests, "--ranks", 2, "--library", library).result["jobs"][-1]["ranks"]
    assert [rank["libraries"][0]["path"] for rank in ranks] == [str(library.resolve())] * 2


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--ranks", "0"), "--ranks takes numbers"),
        (("--ranks", "2,x"), "--ranks takes numbers"),
        (("--ranks", "2", "--catch2", "x"), "only gtest, pytest and command"),
        (("--ranks", "3", "--hostfile", "hosts"), "slots for 2 ranks, not 3"),
        (("--nodes", "2", "--launcher", "mpich"), "need --launcher srun"),
        (("--nodes", "2", "--hostfile", "hosts"), "not both"),
    ],
)
def test_refusals(flags, words):
    Path("hosts").write_text("localhost:2\n")
    assert words in refusal("--gtest", "absent", *flags)
