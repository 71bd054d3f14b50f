"""Suggests how to find the commit that broke some tests."""

import re
import shlex
from collections.abc import Sequence

from ringcheck.model.run.changes import BISECT_BRANCH, TestChange

# The commands that can rerun a failed test, each with its flag that names one.
_TEST_FLAGS = {"test": "--filter", "torch": "--test"}
_BUILD = '"${BUILD:?set it to your build command}"'
# git skips a commit on status 125: one that does not build, or on which there is no verdict.
_STEP = 'sh -c "$0" || exit 125; "$@"; exit $(($? > 1 ? 125 : $?))'
_REVISION = re.compile(r"\w[\w./+-]{0,99}", re.ASCII)  # a record may come from anyone
_MAX_NAMES_LENGTH = 800


def bisect_commands(failures: Sequence[TestChange], others: Sequence[TestChange] = ()) -> list[str]:
    """The shell lines for the first of the `failures` that has a range of commits, if any.

    Those with the same range come along. The `others` fail too, and must not be rerun.
    """
    taken = {other.id for other in others}  # a name selects its test in every suite
    usable = [each for each in failures if _has_range(each) and each.id not in taken]
    if not usable:
        return []
    good, bad = usable[0].last_pass, usable[0].first_failure
    assert good is not None
    assert bad is not None
    rerun = [bad.command, "--rerun-failed", bad.run]
    alike = (each.id for each in usable if (each.last_pass, each.first_failure) == (good, bad))
    room = _MAX_NAMES_LENGTH
    for id in dict.fromkeys(alike):
        if (room := room - len(id) - 10) >= 0:
            rerun.append(f"{_TEST_FLAGS[bad.command]}={id}")
    if bad.command != "test":  # `ringcheck bisect` does not run PyTorch's tests
        return _git_bisect(str(good.commit), str(bad.commit), rerun)
    ends = f"--good {good.commit} --bad {bad.commit}"
    return [f"ringcheck bisect {ends} --build {_BUILD} -- {shlex.join(rerun)}"]


def _git_bisect(good: str, bad: str, rerun: Sequence[str]) -> list[str]:
    step = shlex.join(["ringcheck", *rerun, "--branch", BISECT_BRANCH])
    return [
        f"git bisect start {bad} {good}",
        f"git bisect run sh -c {shlex.quote(_STEP)} {_BUILD} {step}",
    ]


def _has_range(failure: TestChange) -> bool:
    good, bad = failure.last_pass, failure.first_failure
    return bool(
        good
        and bad
        and good.commit != bad.commit
        and all(_REVISION.fullmatch(each.commit or "") for each in (good, bad))
        and bad.command in _TEST_FLAGS
        and failure.now != "not_run"
        and (failure.id + bad.run).isprintable()
        and len(failure.id + bad.run) < _MAX_NAMES_LENGTH - 10
    )
