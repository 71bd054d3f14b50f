"""Runs of tests on one night after another, and a git repository for them to test."""

import subprocess
from pathlib import Path

from msgspec.structs import replace

from ringcheck.model.run.changes import RunRef, TestChange, TestChanges
from ringcheck.model.run.events import TestsCompared
from ringcheck.store.runs import store_run
from support.history import make_run
from support.needs import program

GOOD, BAD = "a" * 40, "b" * 40


def night(commit, branch="main", *, findings=(), info=None, **statuses):
    """A stored run of tests with these statuses."""
    result = make_run(cases=statuses)
    run = replace(result.run, commit=commit, branch=branch, **info or {})
    result = replace(result, run=run, findings=findings)
    store_run(result)
    return result


def failure(id, kind="new_failure", suite="unit", good=GOOD, bad=BAD, command="test"):
    return TestChange(
        suite=suite,
        id=id,
        kind=kind,
        before="passed" if kind == "new_failure" else "failed",
        now="failed",
        last_pass=RunRef(run="monday", command=command, commit=good),
        first_failure=RunRef(run="tuesday", command=command, commit=bad),
    )


def compared(*tests):
    return TestsCompared(changes=TestChanges(baseline="the earlier runs", tests=tests))


def git(*args):
    who = ("-c", "user.name=ringcheck", "-c", "user.email=tests@ringcheck.invalid")
    argv = (program("git", "git"), *who, *args)
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()


def commit(**files):
    """Commits these files, in a new repository if need be, and returns the hash."""
    if not Path(".git").exists():
        git("init", "--initial-branch=main")
    for name, text in files.items():
        Path(name).write_text(text)
        git("add", name)
    git("commit", "--allow-empty", "--message=a change")
    return git("rev-parse", "HEAD")
