import re
from fnmatch import fnmatchcase

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ringcheck.model.errors import UsageError
from ringcheck.suites import suite
from ringcheck.suites.selection import Selection, glob

quickly = settings(deadline=None, database=None, suppress_health_check=list(HealthCheck))


@quickly
@given(st.text("ab.*?", max_size=8), st.text("ab.\n", max_size=8))
def test_globs_match_as_the_shell_s_do(pattern, name):
    assert bool(glob(pattern).match(name)) == fnmatchcase(name, pattern)


def test_brackets_in_a_glob_are_plain_and_many_stars_end():
    assert glob("test_x[a-b]*").match("test_x[a-b]")
    assert not glob("*a" * 40 + "*b").match("a" * 200)


GTESTS = ["A.One", "A.Two", "B.One", "C.One"]
OTHERS = ["ring", "ring-large", "mpi:a", "t.py::test_a", "t.py::test_b[1-2]"]


def chosen(names, *filters, excludes=()):
    listed = {name: [suite.Test(name)] for name in names}
    return [
        name
        for name, kept in Selection(filters, excludes).apply(listed, complete=True).items()
        if kept
    ]


@pytest.mark.parametrize(
    ("names", "filters", "expected"),
    [
        (GTESTS, ["A.*:B.*"], ["A.One", "A.Two", "B.One"]),
        (GTESTS, ["A.*:B.*:-*.Two"], ["A.One", "B.One"]),
        (GTESTS, ["*.One-B.*:C.*"], ["A.One"]),
        (GTESTS, ["-A.*:Gone.*"], ["B.One", "C.One"]),
        (GTESTS, ["A.*-A.Two", "*.Two"], ["A.One", "A.Two"]),
        (OTHERS, ["ring-large"], ["ring-large"]),
        (OTHERS, ["mpi:*"], ["mpi:a"]),
        (OTHERS, ["ring-large:t.py::*:-*[1-2]"], ["ring-large", "t.py::test_a"]),
        ([*GTESTS, *OTHERS], ["*-large"], ["ring-large"]),
    ],
)
def test_a_filter_reads_as_in_gtest_unless_it_is_a_name(names, filters, expected):
    assert chosen(names, *filters) == expected


@pytest.mark.parametrize(
    ("names", "text", "idle"),
    [(GTESTS, "A.*:D.*", "D.*"), (GTESTS, ":", ":"), (OTHERS, "ring-lage", "ring-lage")],
)
def test_a_part_of_a_filter_that_means_no_test_is_a_mistake(names, text, idle):
    with pytest.raises(UsageError, match=re.escape(f"{idle!r} matches no test")):
        chosen(names, text)


def test_an_exclusion_may_have_several_patterns():
    assert chosen(GTESTS, excludes=["A.*:B.*"]) == ["C.One"]
    assert chosen(GTESTS, excludes=["mpi:*", "*-large"]) == GTESTS


def test_a_test_that_is_gone_counts_only_if_the_filters_want_it():
    only = {"s": {"A.One", "A.Gone", "B.Gone"}}
    kept = Selection(["A.*"], only=only).apply({"s": [suite.Test("A.One")]}, complete=True)
    assert kept == {"s": [suite.Test("A.One"), suite.Test("A.Gone", suite.GONE)]}
