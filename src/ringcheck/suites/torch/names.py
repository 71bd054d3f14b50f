"""Resolves names of test functions to the tests that pytest lists."""

import re
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from pathlib import Path

from ringcheck.host.system_files import text_if_any
from ringcheck.model.run.findings import Finding
from ringcheck.suites.suite import Test


def defined_functions(test_file: Path) -> frozenset[str]:
    """Returns the test functions of the file, and of the sibling that its classes inherit from."""
    files = (test_file, test_file.with_name("test_c10d_common.py"))
    return frozenset(re.findall(r"\bdef (test\w*)", "\n".join(map(text_if_any, files))))


def resolve(
    names: Sequence[str], tests: Sequence[Test], functions: Collection[str]
) -> tuple[list[Test], list[Finding]]:
    """Returns the tests that the names mean, and an error for each name that means none."""
    known = {test.id: _names_of(test.id, functions) for test in tests}
    chosen = [test for test in tests if test.hides_tests or known[test.id].intersection(names)]
    every = set().union(*known.values())
    complete = not any(test.hides_tests for test in tests)
    unknown = [name for name in names if complete and name not in every]
    return chosen, [_unknown(name, every) for name in dict.fromkeys(unknown)]


def _names_of(id: str, functions: Collection[str]) -> set[str]:
    """Returns a test's own name and its function's, each with and without its class.

    PyTorch appends parameters after `_`, so only the source tells test_new_group_eager_init_True,
    a form of test_new_group, from test_new_group_local_sync, which is another test.
    """
    *scope, own = id.split("::")
    function = plain = own.partition("[")[0]
    while function and function not in functions:
        function = function.rpartition("_")[0]
    names = {own, function or plain}
    return names | {f"{owner}::{name}" for owner in scope[1:] for name in names}


def _unknown(name: str, known: Collection[str]) -> Finding:
    alike = [other for other in sorted(known) if ("::" in other) == ("::" in name)]
    nearest = ", ".join(get_close_matches(name, alike, n=3, cutoff=0)) or "none"
    return Finding.of("unknown_test", f"no test is named {name}; the nearest are: {nearest}")
