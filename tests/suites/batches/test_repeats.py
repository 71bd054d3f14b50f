"""`--repeat`."""

from pathlib import Path

import pytest

from ringcheck.suites.batches.repeats import Runs
from ringcheck.suites.suite import Outcome
from support.frameworks import FINE, Run, cmake_project, gtest_binary, journal, order_binary


def test_each_round_has_new_processes_and_another_order(fine):
    run = Run(*fine, "--repeat=3", "--batch=suite", "-j4", "--seed=1")
    orders = {}
    for pid, number in map(str.split, journal()):
        orders[pid] = (*orders.get(pid, ()), number)
    assert len(set(orders.values())) == 3
    assert {len(order) for order in orders.values()} == {12}
    assert [run.cases[id]["reason"] for id in FINE] == ["passed in 3 of 3 runs"] * 12


@pytest.mark.parametrize(("fail_in", "count"), [("1", 1), ("24", 2), ("5", 1)])
def test_any_failure_fails_the_test_and_is_counted_in_spite_of_retries(fail_in, count):
    flags = ("--filter=Chance.*", f"--env=FAIL_IN={fail_in}", "--repeat=5", "--retries=3")
    run = Run("--gtest", order_binary(), *flags, expect=1)
    case = run.cases["Chance.Fails"]
    assert case["status"] == "failed"
    assert case["reason"].startswith(f"failed in {count} of 5 runs, first: gtest_order.cc")
    assert "Failure" in case["output"]
    assert len(run.batches) == 5


def test_a_replay_repeats_every_round(fine):
    first = Run(*fine, "--repeat=2", "-j3", out="first")
    assert sorted(Run("--replay", "first").batches) == sorted(first.batches)


def test_a_known_failure_that_fails_once_is_excused():
    Path("known.yaml").write_text("known_failures: [{test: Chance.Fails, reason: known}]")
    flags = ("--filter=Chance.*", "--filter=Steps.Opens", "--env=FAIL_IN=2", "--repeat=3")
    run = Run("--gtest", order_binary(), *flags, "--known-failures=known.yaml")
    assert run.statuses["Chance.Fails"] == "known_failure"


def test_a_hang_and_a_skip_are_not_repeated():
    flags = ("--filter=Faults.Hangs", "--filter=Faults.Skips", "--batch=test", "--repeat=9")
    run = Run("--gtest", gtest_binary(), *flags, expect=1)
    assert run.statuses == {"Faults.Hangs": "timed_out", "Faults.Skips": "skipped"}
    assert len(run.batches) == 2


def test_a_fixture_is_set_up_once_and_cleaned_up_after_the_last_run():
    tests = "".join(f"add_test(NAME {name} COMMAND true)\n" for name in ("up", "use", "down"))
    for name, role in (("up", "SETUP"), ("use", "REQUIRED"), ("down", "CLEANUP")):
        tests += f"set_tests_properties({name} PROPERTIES FIXTURES_{role} f)\n"
    run = Run("--ctest", cmake_project(tests), "--repeat=2", "-j2")
    assert run.batches == [["up"], ["use"], ["use"], ["down"]]


def test_repeats_that_were_broken_off_are_no_pass():
    runs = Runs(3)
    runs.add(Outcome("passed"), 1)
    assert runs.outcome().status == "not_run"
    assert runs.outcome().reason.startswith("passed in 1 of 1 run before")
