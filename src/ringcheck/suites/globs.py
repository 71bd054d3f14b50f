"""Patterns for the names of tests."""

import re
from collections.abc import Iterable, Sequence

from ringcheck.suites.suite import Test


def glob(pattern: str) -> re.Pattern[str]:
    """`*` and `?` as in a gtest filter. Brackets are part of many test names, so they are plain."""
    first, *rest = (re.escape(part).replace(r"\?", ".") for part in pattern.split("*"))
    # A look-ahead with a back reference never backtracks, so many stars stay cheap.
    middle = (f"(?=(.*?{part}))(?:\\{n})" for n, part in enumerate(rest[:-1], start=1))
    return re.compile(first + "".join(middle) + (f".*{rest[-1]}" if rest else "") + r"\Z", re.S)


def match_globs(
    tests: Sequence[Test], include: Iterable[str], exclude: Iterable[str]
) -> tuple[list[Test], list[str]]:
    """The tests that the patterns leave, and the patterns of `include` that can mean none."""
    matches = {
        pattern: set(filter(glob(pattern).match, (test.id for test in tests)))
        for pattern in include
    }
    wanted = set().union(*matches.values())
    chosen = [test for test in tests if not matches or test.id in wanted or test.hides_tests]
    for unwanted in map(glob, exclude):
        chosen = [test for test in chosen if not unwanted.match(test.id)]
    idle = [pattern for pattern, ids in matches.items() if not ids]
    return chosen, [] if idle and any(test.hides_tests for test in chosen) else idle
