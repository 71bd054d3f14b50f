"""Git histories for `bisect` to search."""

from pathlib import Path

from support.cli import in_process, read_result
from support.nights import commit, git

GOOD, BAD, BROKEN = "exit 0", "exit 1", "("
BUILD = "sh -n source && install source ring"


def history(*scripts):
    """A commit for each, in which BUILD makes the test ./ring of it."""
    return [commit(source=f"#!/bin/sh\n{script}\n") for script in scripts]


def bisect(good, *options, work=("test", "--command", "./ring"), build=BUILD, expect=0):
    """Returns the result's `bisect`."""
    options = ("--good", good, "--build", build, "--out", "run", *options)
    in_process("bisect", *options, "--", *work, expect=expect)
    return read_result("run")["bisect"]


def culprits(found):
    return [culprit["revision"]["id"] for culprit in found["culprits"]]


def marks(found, stage="search"):
    return {s["revision"]["id"]: s["mark"] for s in found["steps"] if s["stage"] == stage}


def project_of_the_manual():
    """Builds that differ only in a test, since each comparison of times takes many launches."""
    Path("Makefile").write_text("all:\n\tmkdir -p build && install source build/unit\n")
    commit(Makefile=Path("Makefile").read_text())
    history(GOOD)
    git("tag", "v1.0")
    history(GOOD, BAD, BAD)
    for day, script in enumerate((GOOD, GOOD, BAD), 1):
        Path(f"nightlies/{day}/bin").mkdir(parents=True)
        Path(f"nightlies/{day}/bin/selftest").write_text(f"#!/bin/sh\n{script}\n")
        Path(f"nightlies/{day}/bin/selftest").chmod(0o755)
