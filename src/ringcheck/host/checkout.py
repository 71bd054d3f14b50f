"""Which commit and branch a run tests: as the user says, or else the CI, or else git."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from ringcheck.host.tools import NoAnswerError, ask

# GitHub Actions, GitLab, Buildkite, Azure Pipelines, CircleCI and Jenkins, in that order.
_COMMIT_VARIABLES = (
    "GITHUB_SHA",
    "CI_COMMIT_SHA",
    "BUILDKITE_COMMIT",
    "BUILD_SOURCEVERSION",
    "CIRCLE_SHA1",
    "GIT_COMMIT",
)
_BRANCH_VARIABLES = (
    *("GITHUB_HEAD_REF", "GITHUB_REF_NAME"),
    "CI_COMMIT_REF_NAME",
    "BUILDKITE_BRANCH",
    *("SYSTEM_PULLREQUEST_SOURCEBRANCH", "BUILD_SOURCEBRANCH"),
    "CIRCLE_BRANCH",
    *("CHANGE_BRANCH", "BRANCH_NAME", "GIT_BRANCH"),
)
_TARGET_VARIABLES = (
    "GITHUB_BASE_REF",
    "CI_MERGE_REQUEST_TARGET_BRANCH_NAME",
    "BUILDKITE_PULL_REQUEST_BASE_BRANCH",
    "SYSTEM_PULLREQUEST_TARGETBRANCH",
    "CHANGE_TARGET",
)
_HASH = re.compile(r"[0-9a-f]{7,64}")
_GIT_SECONDS = 5


class Checkout(NamedTuple):
    commit: str | None
    branch: str | None


def find_checkout(commit: str | None = None, branch: str | None = None) -> Checkout:
    """Completes what the user gave. A name such as a tag becomes a hash, if git knows it."""
    if commit:
        known = _rev_parse("--verify", f"{commit}^{{commit}}")
        commit = known[0] if known else commit
    else:  # Buildkite's may be the word HEAD
        commit = next(filter(_HASH.fullmatch, _values(_COMMIT_VARIABLES)), None)
    branch = branch or _branch_in(_BRANCH_VARIABLES)
    if not (commit and branch) and len(head := _rev_parse("HEAD", "--abbrev-ref", "HEAD")) == 2:
        commit = commit or head[0]
        if commit == head[0] and head[1] != "HEAD":  # which stands for a detached one
            branch = branch or head[1]
    return Checkout(commit, branch)


def target_branch() -> str | None:
    """The branch that the pull request under test is to be merged into, if the CI names one."""
    return _branch_in(_TARGET_VARIABLES)


def _branch_in(variables: tuple[str, ...]) -> str | None:
    names = (re.sub("^(refs/heads/|origin/)", "", value) for value in _values(variables))
    return next(filter(str.isprintable, names), None)


def _values(variables: tuple[str, ...]) -> list[str]:
    return [value for name in variables if (value := os.environ.get(name, "").strip())]


def _rev_parse(*args: str) -> list[str]:
    """Returns nothing outside a repository, or without git."""
    try:
        here = Path.cwd()
        if not any(os.path.lexists(folder / ".git") for folder in (here, *here.parents)):
            return []
        return ask(Path("git"), "rev-parse", *args, env=os.environ, timeout=_GIT_SECONDS).split()
    except (NoAnswerError, OSError):
        return []
