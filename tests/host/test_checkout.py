from pathlib import Path

import pytest

from ringcheck.host.checkout import find_checkout, target_branch
from support.cli import in_process, read_result
from support.nights import GOOD, commit, git


def test_git_knows_the_commit_and_unless_detached_the_branch(monkeypatch):
    assert find_checkout() == (None, None)
    git("init", "--initial-branch=main")
    assert find_checkout() == (None, None)
    first, second = commit(), commit()
    git("tag", "--annotate", "--message=a release", "v1", first)
    Path("below").mkdir()
    monkeypatch.chdir("below")
    assert find_checkout() == (second, "main")
    assert find_checkout("v1") == (first, None)
    assert find_checkout("elsewhere", "develop") == ("elsewhere", "develop")
    git("checkout", "--detach")
    assert find_checkout() == (second, None)


@pytest.mark.parametrize(
    ("env", "branch", "target"),
    [
        (
            {"GITHUB_SHA": GOOD, "GITHUB_REF_NAME": "develop", "GITHUB_HEAD_REF": ""},
            "develop",
            None,
        ),
        (
            {
                "GITHUB_SHA": GOOD,
                "GITHUB_REF_NAME": "7/merge",
                "GITHUB_HEAD_REF": "fix",
                "GITHUB_BASE_REF": "develop",
            },
            "fix",
            "develop",
        ),
        ({"CI_COMMIT_SHA": GOOD, "CI_COMMIT_REF_NAME": "a/b"}, "a/b", None),
        ({"BUILD_SOURCEVERSION": GOOD, "BUILD_SOURCEBRANCH": "refs/heads/a/b"}, "a/b", None),
        ({"BUILDKITE_COMMIT": "HEAD", "GIT_COMMIT": GOOD, "GIT_BRANCH": "origin/x"}, "x", None),
    ],
)
def test_the_ci_wins_over_git(monkeypatch, env, branch, target):
    commit()
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    assert (*find_checkout(), target_branch()) == (GOOD, branch, target)


def test_a_run_records_them_with_its_profile():
    Path("build").mkdir()
    Path("ringcheck.yaml").write_text(
        "profiles: {quick: {tests: [{executable: /bin/true, framework: command}]}}"
    )
    env = {"GITHUB_SHA": "c" * 40, "GITHUB_REF_NAME": "develop"}
    in_process("test", "quick", "--commit", GOOD, "--branch", "", "--out", "run", env=env)
    run = read_result("run")["run"]
    assert (run["commit"], run["branch"], run["profile"]) == (GOOD, "develop", "quick")
    assert f"{GOOD[:12]} on develop" in in_process("history").stdout
    for name in ("--upload-pack=x", "two words", "a\nb"):
        in_process("test", "quick", f"--commit={name}", expect=2)
