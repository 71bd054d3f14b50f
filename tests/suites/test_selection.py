from fnmatch import fnmatchcase

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ringcheck.suites.selection import glob

quickly = settings(deadline=None, database=None, suppress_health_check=list(HealthCheck))


@quickly
@given(st.text("ab.*?", max_size=8), st.text("ab.\n", max_size=8))
def test_globs_match_as_the_shell_s_do(pattern, name):
    assert bool(glob(pattern).match(name)) == fnmatchcase(name, pattern)


def test_brackets_in_a_glob_are_plain_and_many_stars_end():
    assert glob("test_x[a-b]*").match("test_x[a-b]")
    assert not glob("*a" * 40 + "*b").match("a" * 200)
