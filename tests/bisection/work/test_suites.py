"""Whose tests run on each build."""

from pathlib import Path

import pytest

from support.cli import in_process, read_result
from support.histories import BAD, GOOD, bisect, history
from support.nights import commit


def script(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f"#!/bin/sh\n{text}\n")
    Path(path).chmod(0o755)


@pytest.mark.parametrize("command", ["./new", "sh new"])
def test_a_test_that_only_the_user_has_runs_in_each_copy(command):
    commits = history(GOOD, BAD, BAD)
    script("new", "./ring")
    script("ring", GOOD)  # of an old build, which must not be used
    assert bisect(commits[0], work=("test", "--command", command))["first_bad"] == commits[1]


def test_todays_profile_names_each_commits_programs():
    commit(**{"ringcheck.yaml": "profiles: {}"})
    commits = history(GOOD, GOOD, BAD)
    tests = "[{executable: ring, framework: command}]"
    Path("ringcheck.yaml").write_text(f"profiles: {{new: {{tests: {tests}}}}}")
    script("build/ring", GOOD)
    found = bisect(commits[0], build="install -D source build/ring", work=("test", "new"))
    assert found["first_bad"] == commits[2]


def test_ready_builds_run_their_own_tests():
    for day, text in enumerate((GOOD, GOOD, None, GOOD, BAD, BAD)):
        script(f"night {day}/{'ring' if text else 'other'}", text)
    builds = sorted(Path().glob("night *"))
    in_process("bisect", *builds, "--out", "run", "--", "test", "--command", "./ring")
    assert read_result("run")["bisect"]["first_bad"] == str(builds[4].absolute())
