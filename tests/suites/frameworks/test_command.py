"""Plain programs, alone and on several ranks."""

import resource
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from support.cli import ringcheck
from support.frameworks import Run, refusal
from support.needs import program
from support.ranks import plain_mpi_program


def only_case(run):
    (case,) = run.cases.values()
    return case


def test_a_pass_says_that_the_exit_status_was_its_only_evidence():
    run = Run("--command", "test 'a  b' != ./a//b", "--command", "true")
    assert set(run.statuses.values()) == {"passed"}
    assert run.cases["true"]["reason"] == "the only evidence is exit status 0"
    assert "2 programs" in run.findings["exit_status_only"]["message"]
    assert "only the exit status" in run.stdout


@pytest.mark.parametrize(
    ("script", "status", "reason"),
    [
        ("exit 3", "failed", "exited with status 3"),
        ("kill -SEGV $$", "crashed", "was killed by SIGSEGV"),
        ("echo hanging now; sleep 100", "timed_out", "did not finish in 600 s"),
    ],
)
def test_any_other_end_fails(script, status, reason):
    run = Run("--command", shlex.join(["sh", "-c", f"echo said; {script}"]), expect=1)
    case = only_case(run)
    assert (case["status"], case["reason"]) == (status, reason)
    assert case["output"].startswith("said")
    assert "exit_status_only" not in run.findings


def test_a_failure_can_be_rerun_by_hand_and_by_ringcheck():
    first = Run("--command", "test -e 'a file'", expect=1, out="first")
    assert subprocess.run(only_case(first)["rerun"], shell=True).returncode == 1
    Path("a file").touch()
    assert only_case(Run("--rerun-failed", "first"))["status"] == "passed"


def test_a_program_that_cannot_start_fails():
    Path("text").write_text("not a program")
    run = Run("--command", "./absent", "--command", "./text", expect=1)
    assert "there is no program" in run.cases["./absent"]["reason"]
    assert "Permission denied" in run.cases["./text"]["reason"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("true && false", "sh -c"),
        ("echo $HOME", "sh -c"),
        ("true 'open", "quote as in a shell"),
        ("NCCL_DEBUG=INFO true", "--env"),
        (" ", "is empty"),
    ],
)
def test_what_only_a_shell_could_run_is_refused(text, words):
    assert words in refusal("--command", text)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_program_may_lock_as_much_memory_as_the_hard_limit_allows(ranks):
    hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
    lowered = ("sh", "-c", 'ulimit -Sl 0; exec "$@"', "sh", sys.executable, "-m", "ringcheck")
    check = f"bash -c '[ $(ulimit -Sl) = {'unlimited' if hard < 0 else hard // 1024} ]'"
    ringcheck("test", "--command", check, "--ranks", str(ranks), program=lowered)


def on_ranks(mpi, fault, *more, **options):
    command = f"{plain_mpi_program(mpi)} {fault}"
    return Run("--command", command, "--ranks", 2, "--grace", 0.2, *more, **options)


@pytest.mark.parametrize("mpi", ["mpich", "openmpi"])
def test_it_passes_on_the_ranks_of_its_own_mpi(mpi):
    assert only_case(on_ranks(mpi, ""))["reason"].endswith("exit status 0 on all 2 ranks")


@pytest.mark.parametrize(
    ("mpi", "fault", "reason"),
    [
        ("mpich", "fail", "rank 1: exited with status 1 (rank 0 passed)"),
        ("mpich", "exit", "rank 1: exited with status 3"),
        ("openmpi", "crash", "rank 1: was killed by SIGSEGV"),
        ("openmpi", "abort", "rank 1: it called MPI_Abort"),
    ],
)
def test_the_failing_rank_is_named(mpi, fault, reason):
    case = only_case(on_ranks(mpi, fault, "--grace", 3 if fault == "fail" else 0.2, expect=1))
    assert case["reason"].startswith(reason)
    assert f"rank 1 is about to {fault}" in case["output"]


def test_ranks_that_a_script_hides_in_separate_jobs_do_not_pass():
    program("mpiexec.mpich", "mpich")
    Path("start.sh").write_text(f"#!/bin/sh\n{plain_mpi_program('openmpi')}\n")
    Path("start.sh").chmod(0o755)
    run = Run("--command", "./start.sh", "--ranks", 2, "--launcher", "mpich", expect=1)
    assert "separate_jobs" in run.findings
