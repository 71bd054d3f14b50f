"""New failures, their last pass and the way to bisect, wherever a run is shown."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from ringcheck.publish.digest import digest
from ringcheck.report.bisect_advice import bisect_commands
from ringcheck.report.changes import failure_origins
from ringcheck.report.files import render
from ringcheck.results.combine import load_result
from ringcheck.results.logs import Logs
from support.cli import in_process
from support.nights import BAD, GOOD, commit, compared, failure
from support.records import HOSTILE, case, write_run

START = f"ringcheck bisect --good {GOOD} --bad {BAD}"


def red_night(directory="run", **settings):
    cases = (case(id, "failed", rerun="./unit") for id in ("Ancient", "Fresh"))
    changes = compared(failure("Ancient", "old_failure"), failure("Fresh"))
    return write_run(directory, *cases, changes, **settings)


@pytest.mark.parametrize("format", ["markdown", "text", "html"])
def test_reports_put_the_new_failure_first(format):
    page = render(format, red_night(), Logs()).decode()
    assert page.index("Fresh") < page.index("Ancient")
    assert f"last passed at {GOOD[:12]}" in page
    assert START in page


@pytest.mark.parametrize("path", ["/services/slack", "/workflows/teams"])
def test_messages_put_the_new_failure_first(hook, path):
    lines = digest(red_night())
    assert [problem.partition(":")[0] for problem in lines.problems] == [
        "Fresh failed (new)",
        "Ancient failed",
    ]
    in_process("publish", "run", "--notify-webhook", hook.url(path))
    message = hook.received[0].decode()
    assert message.index(f"last passed at {GOOD[:12]}): Fresh") < message.index("Ancient")
    assert START in message


def test_long_names_keep_what_tells_them_apart():
    ids = [f"test/distributed/test_c10d_gloo.py::{'Long' * 15}::test_{end}" for end in "ab"]
    [line] = failure_origins(compared(*map(failure, ids)).changes)
    assert "::test_a, " in line
    assert line.endswith("::test_b")


def test_merged_runs_keep_their_changes():
    red_night("runs/a")
    red_night("runs/b")
    merged = load_result("runs").result
    assert {test.key for test in merged.changes.tests} == {(c.suite, c.id) for c in merged.cases}


def test_the_command_reruns_just_the_failures_of_one_range():
    name = "test_a.py::test[$(x) 'y']"
    failures = [failure(name), failure("Earlier", good="c" * 40), failure("Twin"), failure("B")]
    [run] = bisect_commands(failures, [failure("Twin", "old_failure", suite="on 4 ranks")])
    assert shlex.split(run)[-2:] == [f"--filter={name}", "--filter=B"]
    assert bisect_commands([failure("T", command="torch")])[1].endswith(" --test=T --branch bisect")
    assert len(bisect_commands([failure(f"Test{n}") for n in range(9999)])[0]) < 1500


@pytest.mark.parametrize(
    "test",
    [
        failure("T", good=BAD),
        failure("T", good=None),
        failure("T", bad="--help; x"),
        failure("T", command="shmem"),
        failure(HOSTILE),
    ],
)
def test_no_command_is_suggested_that_could_not_work(test):
    assert bisect_commands([test]) == []


def test_the_suggested_commands_find_the_commit(monkeypatch):
    """Past a commit that does not build, and although another test fails all along."""
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("BUILD", "sh -n source && install source ring")
    tests = ("test", "--command", "./ring", "--command", "false", "--out", "run")
    commit(source="#!/bin/sh\n")
    subprocess.run(os.environ["BUILD"], shell=True, check=True)
    in_process(*tests, expect=1)
    commit(source="#!/bin/sh\n(")
    commit(source="#!/bin/sh\nexit 0")
    culprit = commit(source="#!/bin/sh\nexit 1")
    commit()
    subprocess.run(os.environ["BUILD"], shell=True, check=True)
    shown = in_process(*tests, expect=1).stdout
    [line] = [line for line in shown.splitlines() if line.startswith("  ringcheck bisect")]
    assert f"first bad {culprit}" in subprocess.check_output(line, shell=True, text=True)
    assert line in in_process("history", "test", "ring").stdout
