"""`--order` and `--batch`, and the size of batches where processes keep ending early."""

import sys
from pathlib import Path

import pytest

from ringcheck.suites.batches import tally
from support.frameworks import (
    AGES,
    FINE,
    Run,
    catch2_binary,
    cmake_project,
    gtest_binary,
    journal,
    order_binary,
    remember,
)


def numbers_by_process():
    processes = {}
    for pid, number in map(str.split, journal()):
        processes.setdefault(pid, []).append(int(number))
    return list(processes.values())


def test_a_whole_suite_runs_in_one_process_as_declared(fine, monkeypatch):
    monkeypatch.setenv("GTEST_SHUFFLE", "1")
    Run(*fine, "-j4", "--order=declared", "--batch=suite")
    assert numbers_by_process() == [list(range(12))]


def test_a_program_that_runs_whole_is_given_no_filter():
    Run("--gtest", order_binary(), "--batch=suite", "--order=declared", expect=1)
    assert Path("run/logs/0002-files.d/flags").read_text() == ""


def test_one_process_per_test_keeps_the_order_whatever_the_durations(fine):
    remember({id: number for number, id in enumerate(FINE)})
    Run(*fine, "-j1", "--order=declared", "--batch=test")
    assert numbers_by_process() == [[number] for number in range(12)]


def test_balanced_batches_in_declared_order_are_runs_of_neighbours(fine):
    remember(dict.fromkeys(FINE, 0.1))
    batches = Run(*fine, "-j3", "--order=declared").batches
    assert batches == [FINE[:4], FINE[4:8], FINE[8:]]


def test_suites_in_declared_order_start_as_they_were_given(fine):
    flags = ("--filter=Steps.Opens", "--exclude=*Bystander*", "--order=declared", "-j1")
    assert Run("--gtest", order_binary(), *fine, *flags).batches == [["Steps.Opens"], FINE]


def test_pytest_and_ctest_keep_their_order():
    names = ["zeta", "alpha", "mid", "beta"]
    tests = (f"def test_{n}(): print('{n}', file=open('order', 'a'))\n" for n in names)
    Path("test_a.py").write_text("".join(tests))
    build = cmake_project("".join(f"add_test(NAME {name} COMMAND true)\n" for name in names))
    flags = ("--python", sys.executable, "--order=declared", "-j1")
    run = Run("--ctest", build, "--pytest=test_a.py", *flags)
    assert Path("order").read_text().split() == names
    assert run.batches[:4] == [[name] for name in names]


@pytest.mark.parametrize("age", AGES)
def test_catch2_keeps_its_order(age):
    names = ["a", "b", "a,b", "starlight", "#hash", "-dash"]
    filters = (f"--filter={name}" for name in names)
    run = Run("--catch2", catch2_binary(age), *filters, "--order=declared", "--batch=suite")
    assert journal() == names == list(run.cases)


def test_after_a_crash_a_batch_gets_no_more_than_it_is_likely_to_reach(monkeypatch):
    monkeypatch.setattr(tally, "_MIN_MAX_BATCH", 1)
    flags = ("--filter=Faults.Segfaults", "--filter=Many/*", "--order=declared", "-j1")
    run = Run("--gtest", gtest_binary(), *flags, expect=1)
    assert list(map(len, run.batches)) == [13, 3, 9]
    assert list(run.statuses.values()) == ["crashed"] + ["passed"] * 12
