"""`--wrapper`, with the real gdb and valgrind."""

import shlex
import sys
from pathlib import Path

import pytest

from ringcheck.suites.wrapper import parse_wrapper
from support.frameworks import Run, catch2_binary, cmake_project, journal, order_binary, refusal
from support.needs import program
from support.ranks import plain_mpi_program

NOTING = shlex.join(["sh", "-c", 'echo "$RINGCHECK_RANK $1" >> "$JOURNAL"; exec "$@"', "sh"])
TRIAL = "/bin/sh"  # which shows that the wrapper passes on a failure


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", ()),
        ("valgrind -q", ("valgrind", "--error-exitcode=99", "-q")),
        ("valgrind --error-exitcode=0", ("valgrind", "--error-exitcode=0")),
        ("/cuda/compute-sanitizer", ("/cuda/compute-sanitizer", "--error-exitcode", "99")),
        ("gdb -batch -ex r --args", ("gdb", "-batch", "-ex", "r", "--args")),
        ("numactl -N '0,1'", ("numactl", "-N", "0,1")),
    ],
)
def test_a_checker_fails_on_what_it_finds_unless_told_otherwise(text, words):
    assert parse_wrapper(text) == words


def test_it_goes_around_the_tests_of_every_framework_but_not_around_listings():
    Path("test_a.py").write_text("def test_a(): pass")
    build = cmake_project("add_test(NAME trivial COMMAND /bin/true)")
    suites = ("--gtest", order_binary(), "--pytest", "test_a.py", "--ctest", build)
    only = ("--filter=Steps.Opens", "--filter=*test_a", "--filter=trivial")
    Run(*suites, *only, "--python", sys.executable, "--wrapper", NOTING)
    assert sorted(map(str.strip, journal())) == sorted(
        [TRIAL, str(order_binary()), sys.executable, "/bin/true"]
    )


def test_it_goes_around_each_rank():
    plain = plain_mpi_program("mpich")
    Run("--command", plain, "--ranks", 2, "--wrapper", NOTING)
    assert sorted(journal()) == [f" {TRIAL}", f"0 {plain}", f"1 {plain}"]


@pytest.mark.parametrize("binary", [order_binary, catch2_binary])
def test_a_wrapper_that_runs_nothing_passes_nothing(binary):
    flag = "--gtest" if binary is order_binary else "--catch2"
    assert "passed" not in Run(flag, binary(), "--wrapper=true", expect=1).statuses.values()


@pytest.mark.parametrize("wrapper", ["true", """sh -c '"$@"; true' sh""", "gdb -batch --args"])
def test_a_wrapper_that_hides_a_failure_is_refused_where_the_status_is_the_evidence(wrapper):
    if "gdb" in wrapper:
        program("gdb", "gdb")
    Path("CTestTestfile.cmake").write_text("add_test(fails /bin/false)")
    for suite in ("--command=false", "--ctest=."):
        assert "could not fail" in refusal(suite, "--wrapper", wrapper)


def test_a_wrapper_that_is_not_there_is_refused():
    assert "there is no wrapper" in refusal("--command=true", "--wrapper=./absent")


def test_valgrind_s_verdict_goes_to_a_test_that_has_its_process_to_itself():
    program("valgrind", "valgrind")
    flags = ("--filter=Memory.*", "--wrapper", "valgrind -q")
    case = Run("--gtest", order_binary(), *flags, expect=1).cases["Memory.IsReadAfterItsEnd"]
    assert case["status"] == "failed"
    assert "Invalid read" in case["output"]
    assert "valgrind" in case["rerun"]


def test_under_gdb_a_crash_has_its_signal_and_its_stack_and_the_rest_run():
    program("gdb", "gdb")
    flags = ("--filter=Culprit.Frees", "--filter=Victim.Crashes", "--filter=Steps.Opens")
    run = Run(
        "--gtest", order_binary(), *flags, "--order=declared", "-j1", "--wrapper=gdb", expect=1
    )
    assert list(run.statuses.values()) == ["passed", "crashed", "passed"]
    assert "SIGSEGV" in run.cases["Victim.Crashes"]["reason"]
    assert "write_to" in run.cases["Victim.Crashes"]["output"]
    assert not run.findings
