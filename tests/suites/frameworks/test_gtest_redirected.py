"""gtest programs in which a test sends standard output elsewhere."""

import subprocess
from pathlib import Path

import pytest

from support.cli import in_process, read_result
from support.frameworks import AGES, journal, quirky_binary, statuses

NAPS = dict.fromkeys((f"Many/Quiet.Naps/{number}" for number in range(5)), "passed")


def run(program, *flags, expect=0, **env):
    flags += ("-j", 1, "--out", "run")
    in_process("test", "--gtest", program, *flags, env=env, expect=expect)
    assert {finding["code"] for finding in read_result("run")["findings"]} <= {
        "hang",
        "launcher_guessed",
    }
    return statuses()


@pytest.mark.parametrize("age", AGES)
@pytest.mark.parametrize("how", ["freopen", "dup2", "close", "for a while"])
def test_healthy_tests_pass(age, how):
    assert run(quirky_binary(age), "--filter=*Naps*", REDIRECT=how) == NAPS


def test_healthy_tests_pass_behind_a_script_and_on_ranks():
    Path("wrapper").write_text(f'#!/bin/sh\nexec {quirky_binary()} "$@"\n')
    Path("wrapper").chmod(0o755)
    assert run("wrapper", "--filter=*Naps*", REDIRECT="dup2") == NAPS
    assert run(quirky_binary(), "--filter=*Naps*", "--ranks=2", REDIRECT="dup2") == NAPS


@pytest.mark.parametrize("spared", [0, 1])
def test_healthy_tests_pass_where_only_one_rank_redirects(spared):
    flags = ("--filter=*Naps*", "--ranks=2", "--grace=0.5")
    assert run(quirky_binary(), *flags, REDIRECT="dup2", SPARED_RANK=spared) == NAPS


@pytest.mark.parametrize(
    "place", ["main", "global set-up", "suite set-up", "suite tear-down", "global tear-down"]
)
def test_output_may_be_redirected_outside_the_tests(place):
    found = run(quirky_binary(), "--filter=Around.*", SILENCE=place)
    assert found == {"Around.Passes": "passed", "Around.Skips": "skipped"}


def test_each_test_has_its_own_time_limit():
    assert run(quirky_binary(), "--filter=*Naps*", "--timeout=2", REDIRECT="dup2", NAP=500) == NAPS


@pytest.mark.parametrize(
    ("fault", "status"),
    [("fail", "failed"), ("segfault", "crashed"), ("exit", "crashed"), ("hang", "timed_out")],
)
def test_a_later_fault_is_charged_to_its_own_test(fault, status):
    flags = ("--filter=*Wrong*", "--timeout=2")
    found = run(quirky_binary(), *flags, expect=1, REDIRECT="freopen", FAULT=fault)
    culprit = journal()[0].removeprefix("culprit ")
    assert found.pop(f"Many/Later.GoesWrong/{culprit}") == status
    assert list(found.values()) == ["passed"] * 4


def test_the_command_in_a_log_still_runs_by_itself():
    run(quirky_binary(), "--filter=*Naps*")
    log = Path("run", read_result("run")["jobs"][-1]["log"])
    again = subprocess.run(log.read_text().splitlines()[0], shell=True, capture_output=True)
    assert (again.returncode, again.stdout.count(b"[       OK ]")) == (0, 5)
