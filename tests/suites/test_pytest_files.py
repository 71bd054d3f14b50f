"""pytest files that are named one by one."""

import sys
from pathlib import Path

import pytest

from ringcheck.suites.pytest_files import join_files
from ringcheck.suites.suite import Suite
from support.frameworks import Run
from support.ranks import write_tests

PASSES = "def test_it(): pass\n"


def run_files(*names, more=(), **options):
    flags = (f"--pytest={name}" for name in names)
    return Run(*flags, "--python", sys.executable, "-j1", *more, **options)


def by_suite(run):
    return {(case["suite"], case["id"]): case["status"] for case in run.result["cases"]}


@pytest.mark.parametrize("ranks", [1, 2])
def test_they_share_processes_and_keep_their_own_suites(ranks):
    write_tests("t/test_a.py", PASSES)
    write_tests("t/test_b.py", "def test_it(): assert False")
    write_tests("t/test_c.py", "import absent")
    write_tests("t/test_unnamed.py", PASSES)
    run = run_files(*(f"t/test_{x}.py" for x in "abc"), more=["--ranks", ranks], expect=1)
    where = " on 2 ranks" if ranks > 1 else ""
    assert by_suite(run) == {
        (f"test_a.py{where}", "t/test_a.py::test_it"): "passed",
        (f"test_b.py{where}", "t/test_b.py::test_it"): "failed",
        (f"test_c.py{where}", "t/test_c.py"): "failed",
    }
    assert len(run.result["jobs"]) == 2
    if ranks == 1:
        assert Run("--replay", "run", expect=1, out="again").batches == run.batches


def test_a_file_that_kills_the_listing_costs_no_other_file():
    write_tests("test_a.py", PASSES)
    write_tests("test_b.py", "import os; os._exit(7)")
    run = run_files("test_a.py", "test_b.py", expect=1)
    assert run.statuses == {"test_a.py::test_it": "passed", "test_b.py": "failed"}


def test_a_file_without_tests_still_denies_the_pass():
    write_tests("test_a.py", PASSES)
    write_tests("test_b.py", "")
    run = run_files("test_a.py", "test_b.py", expect=3)
    assert run.findings["nothing_tested"]["message"] == "test_b.py has no tests"


@pytest.mark.parametrize(
    ("second", "others", "changes", "joined"),
    [
        ("a/test_y.py", ["a/conftest.py", "a/helper.py"], {}, True),
        ("b/test_y.py", ["conftest.py", "a/__init__.py", "b/__init__.py"], {}, True),
        ("b/test_x.py", [], {}, False),
        ("b/test_y.py", ["b/conftest.py"], {}, False),
        ("b/test_y.py", ["a/pytest.ini"], {}, False),
        ("b/test_y.py", ["a/helper.py", "b/helper.py"], {}, False),
        ("a/test_y.py", [], {"env": {"A": "1"}}, False),
        ("a/test_y.py", [], {"batch": "suite"}, False),
    ],
)
def test_only_files_that_pytest_treats_alike_are_joined(second, others, changes, joined):
    for name in ("a/test_x.py", second, *others):
        write_tests(name, "")

    def suite(name, **changes):
        return Suite(name, "pytest", Path(name).absolute(), Path.cwd(), "", **changes)

    assert len(join_files([suite("a/test_x.py"), suite(second, **changes)])) == 2 - joined
