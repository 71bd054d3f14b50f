"""A failure that is excused must not hide the tests that give up because of it."""

import sys
from pathlib import Path

import pytest

from support.frameworks import Run, gtest_binary, quirky_binary
from support.needs import python_packages

# Whichever test comes first fails, and the second would too if it were run.
POISONED = """
import os, pytest

poisoned = False

@pytest.mark.parametrize("number", range(4))
def test_it(number):
    global poisoned
    if poisoned:
        pytest.{give_up}("an earlier test failed")
    poisoned = number < 2
    assert not poisoned

def test_skips():
    pytest.skip("no device")
"""
CONTINUOUS = """
import sys
sys.modules.update(hypothesis=None)  # slow to import
from torch.testing._internal.common_distributed import MultiProcContinuousTest

class Comm(MultiProcContinuousTest):
    world_size = 1

    @classmethod
    def backend_str(cls):
        return "gloo"

    def test_one(self):
        self.fail("broken")

    def test_two(self):
        self.fail("broken")

    def test_regression(self):
        self.fail("broken")
"""
BAD_TEAR_DOWN = """
import atexit, os, pytest

@pytest.fixture(scope="module")
def device():
    yield
    {fault}

@pytest.mark.parametrize("number", range(2))
def test_it(device, number):
    assert number != {known}
"""


def excuse(*patterns):
    entries = ", ".join(f"{{test: '{pattern}', reason: known}}" for pattern in patterns)
    Path("known.yaml").write_text(f"known_failures: [{entries}]")
    return "--known-failures", "known.yaml", "-j", 1


@pytest.mark.parametrize("known", [0, 1])
@pytest.mark.parametrize(("give_up", "ranks"), [("skip", 1), ("xfail", 1), ("skip", 2)])
def test_pytest_runs_them_in_a_new_process(give_up, ranks, known):
    Path("test_a.py").write_text(POISONED.format(give_up=give_up))
    flags = (*excuse(f"*[{known}]"), "--seed", 1, "--ranks", ranks, "--python", sys.executable)
    run = Run("--pytest", "test_a.py", *flags, expect=1)
    assert {id.partition("::")[2]: status for id, status in run.statuses.items()} == {
        f"test_it[{known}]": "known_failure",
        f"test_it[{1 - known}]": "failed",
        "test_it[2]": "passed",
        "test_it[3]": "passed",
        "test_skips": "skipped",
    }


def test_an_xfail_hides_nothing_either():
    marked = "pytest.param(0, marks=X), pytest.param(1, marks=X), 2, 3"
    tests = POISONED.format(give_up="skip").replace("range(4)", f"[{marked}]")
    Path("test_a.py").write_text(
        tests.replace("poisoned = False", "poisoned, X = False, pytest.mark.xfail")
    )
    run = Run("--pytest", "test_a.py", "-j", 1, "--exclude=*skips")
    assert sorted(run.statuses.values()) == ["known_failure"] * 2 + ["passed"] * 2


def test_gtest_runs_them_in_a_new_process():
    run = Run("--gtest", quirky_binary(), "--filter=*Spreads*", *excuse("*/0", "*/1"))
    assert list(run.statuses.values()) == ["known_failure"] * 2 + ["passed"] * 2


def test_pytorch_s_class_that_skips_after_a_failure(monkeypatch):
    python_packages("torch", "expecttest")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    Path("test_comm.py").write_text(CONTINUOUS)
    flags = ("--python", sys.executable, *excuse("*test_???"))
    run = Run("--pytest", "test_comm.py", *flags, expect=1)
    assert sorted(run.statuses.values()) == ["failed", "known_failure", "known_failure"]


@pytest.mark.parametrize("quiet", ["", "1"])
def test_a_known_failure_does_not_excuse_gtest_s_tear_down(quiet):
    flags = ("--filter=Faults.Fails", "--filter=Shared.One", "--env=FAULT=teardown expect")
    flags += (f"--env=QUIET={quiet}", *excuse("Faults.Fails"))
    assert "fault_outside_tests" in Run("--gtest", gtest_binary(), *flags, expect=1).findings


@pytest.mark.parametrize("known", [0, 1])
@pytest.mark.parametrize("fault", ["raise OSError", "atexit.register(os._exit, 1)"])
def test_a_known_failure_does_not_excuse_a_shared_fixture_or_the_exit(fault, known):
    Path("test_a.py").write_text(BAD_TEAR_DOWN.format(fault=fault, known=known))
    Run("--pytest", "test_a.py", "--seed", 1, *excuse(f"*[{known}]"), expect=1)
