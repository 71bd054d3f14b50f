"""What running a failure again shows."""

import asyncio
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from ringcheck.suites.investigation import causes
from ringcheck.suites.investigation.failure import fewest
from support.frameworks import AGES, Run, order_binary
from support.needs import program
from support.ranks import plain_mpi_program, write_tests

IN_ORDER = ("--order=declared", "--batch=suite")
SHARES_STATE = """
import pytest
spoilt = []

@pytest.mark.parametrize("n", range(3))
def test_first(n):
    spoilt.append(n)

def test_victim():
    assert 1 not in spoilt
"""


def look_into(*patterns, flags=IN_ORDER, age="system", expect=1):
    filters = (f"--filter={pattern}" for pattern in patterns)
    return Run("--gtest", order_binary(age), *filters, *flags, expect=expect, investigate=True)


def fails_by_hand(case):
    return subprocess.run(case["rerun"], shell=True, capture_output=True).returncode != 0


@pytest.mark.parametrize(
    ("victim", "culprits"),
    [
        ("Victim.OfOne", "Culprit.Spoils"),
        ("Victim.OfTwo", "Culprit.SpoilsHalf, Culprit.SpoilsOtherHalf"),
    ],
)
def test_the_earlier_tests_that_break_a_test_are_found(victim, culprits):
    run = look_into("Many/*", "Culprit.*", victim)
    said = f"it passes alone, but fails after {culprits}"
    assert run.statuses[victim] == "failed"
    assert run.cases[victim]["reason"].endswith(f"({said})")
    assert run.findings["order_dependent"]["message"] == f"{victim}: {said}"
    assert fails_by_hand(run.cases[victim])
    assert len(run.batches) == 1  # the trials are not among what --replay repeats


@pytest.mark.parametrize("age", AGES)
def test_a_shuffled_order_is_kept_while_the_suspects_are_narrowed(age):
    def shuffled(seed):
        flags = ("--seed", seed, "--batch=suite", "--retries=1")
        return look_into("Many/*", "Culprit.Spoils", "Victim.OfOne", flags=flags, age=age, expect=0)

    run = next(run for run in map(shuffled, range(1, 30)) if "flaky" in run.statuses.values())
    assert run.cases["Victim.OfOne"]["reason"].endswith("fails after Culprit.Spoils)")
    assert fails_by_hand(run.cases["Victim.OfOne"])


@pytest.mark.parametrize("fail_in", ["1", "13"])
def test_nobody_is_accused_of_a_failure_by_chance(fail_in):
    run = look_into("Culprit.Spoils", "Chance.*", flags=(*IN_ORDER, f"--env=FAIL_IN={fail_in}"))
    assert run.statuses["Chance.Fails"] == "failed"
    assert list(run.findings) == ["not_reproduced"]


def test_a_test_that_needs_an_earlier_one_is_said_to():
    run = look_into("Steps.*", flags=["--batch=test"])
    assert "passes when Steps runs whole, in declared order" in run.cases["Steps.Reads"]["reason"]


def test_a_test_that_simply_fails_gets_no_remark():
    run = look_into("Culprit.Spoils", "Steps.Reads")
    assert not run.findings
    assert "alone" not in run.cases["Steps.Reads"]["reason"]


def test_a_crash_gets_its_stack_even_where_it_needs_another_test():
    program("gdb", "gdb")
    run = look_into("Culprit.*", "Victim.Crashes")
    case = run.cases["Victim.Crashes"]
    assert case["reason"].endswith("fails after Culprit.Frees)")
    assert "write_to (place=0x0) at " in case["output"]
    assert run.stdout.count("write_to") == 1


def test_the_stack_is_that_of_the_rank_which_crashed():
    program("gdb", "gdb")
    flags = ("--command", f"{plain_mpi_program('mpich')} crash", "--ranks=2", "--grace=0.2")
    (case,) = Run(*flags, expect=1, investigate=True).cases.values()
    assert "[rank 1] #0" in case["output"]
    assert "write_to" in case["output"]


def test_pytest_s_culprit_is_found():
    write_tests("test_a.py", SHARES_STATE)
    flags = ("--pytest=test_a.py", "--python", sys.executable, "--exclude=*[2]", *IN_ORDER)
    case = Run(*flags, expect=1, investigate=True).cases["test_a.py::test_victim"]
    assert case["reason"].partition("\n")[0].endswith("fails after test_a.py::test_first[1])")


def test_a_failure_runs_again_with_the_variables_for_a_rerun():
    Path("ringcheck.yaml").write_text(
        """profiles: {p: {tests: [{executable: sh, framework: command, name: fails,
            args: [-c, 'echo debug=$NCCL_DEBUG; test -n "$NCCL_DEBUG"'],
            env: {NCCL_DEBUG: ""}, rerun_env: {NCCL_DEBUG: INFO}}]}}"""
    )
    case = Run("p", ".", expect=1, investigate=True).cases["fails"]
    assert case["status"] == "failed"
    assert case["output"].startswith("debug=\n")
    assert case["output"].endswith("debug=INFO\n")
    assert "NCCL_DEBUG=INFO" in case["rerun"]
    assert Run("p", ".", "--retries=1").statuses == {"fails": "flaky"}


def test_nothing_starts_that_would_overrun_the_time_for_it(monkeypatch):
    monkeypatch.setattr(causes, "_MIN_SECONDS", 0)
    monkeypatch.setattr(causes, "_SHARE_OF_RUN", 0)
    run = look_into("Culprit.Spoils", "Victim.OfOne")
    assert len(run.result["jobs"]) == 2  # the listing and the batch


def test_a_trial_that_hangs_is_ended_and_the_test_is_still_said_to_pass_alone(monkeypatch):
    monkeypatch.setattr(causes, "_MIN_SECONDS", 1.5)
    hangs_the_third_time = 'echo >> runs; [ $(wc -l < runs) = 3 ] && sleep 300; exec "$@"'
    wrapper = shlex.join(["sh", "-c", hangs_the_third_time, "sh"])
    run = look_into("Culprit.Spoils", "Victim.OfOne", flags=(*IN_ORDER, "--wrapper", wrapper))
    assert "passes alone; there was no time" in run.findings["not_reproduced"]["message"]


@pytest.mark.parametrize(("culprits", "max_trials"), [({0}, 20), ({999}, 20), ({3, 500, 777}, 60)])
def test_the_search_takes_few_trials(culprits, max_trials):
    trials = []

    async def fails_with(ids):
        trials.append(ids)
        return culprits <= set(ids)

    assert asyncio.run(fewest(list(range(1000)), fails_with)) == sorted(culprits)
    assert len(trials) <= max_trials
