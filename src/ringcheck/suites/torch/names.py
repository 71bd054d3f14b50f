"""Resolves names of test functions to the tests that pytest lists."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from ringcheck.host.system_files import text_if_any
from ringcheck.model.run.findings import Finding
from ringcheck.suites.selection import Listed, Selection, glob
from ringcheck.suites.suite import Test


@dataclass(frozen=True)
class ByName(Selection):
    """Chooses among the tests of all files before it takes a shard, in which a name may be idle."""

    names: Sequence[str] = ()  # empty for every test
    optional: Sequence[str] = ()  # these need not mean a test
    functions: Collection[str] = ()
    report: Callable[..., None] = print  # takes the findings

    def apply(self, listed: Listed, *, complete: bool) -> dict[str, list[Test]]:
        listed = Selection(only=self.only).apply(listed, complete=complete)
        unwanted = [glob(pattern).match for pattern in self.excludes]

        def is_excluded(names: Iterable[str]) -> bool:
            return any(matches(name) for name in names for matches in unwanted)

        tests = [test for of_suite in listed.values() for test in of_suite]
        if self.names:
            required = [name for name in self.names if not is_excluded([name])]
            tests, unknown = resolve(required, tests, self.functions, self.optional)
            self.report(*unknown if complete else ())
        kept = {
            t.id for t in tests if t.hides_tests or not is_excluded(_names_of(t.id, self.functions))
        }
        chosen = {suite: [t for t in tests if t.id in kept] for suite, tests in listed.items()}
        return Selection(shard=self.shard).apply(chosen, complete=complete)


def defined_functions(test_files: Iterable[Path]) -> frozenset[str]:
    """Returns the test functions of the files, and of the sibling that c10d's inherit from."""
    files = {each for file in test_files for each in (file, file.with_name("test_c10d_common.py"))}
    return frozenset(re.findall(r"\bdef (test\w*)", "\n".join(map(text_if_any, files))))


def resolve(
    names: Sequence[str],
    tests: Sequence[Test],
    functions: Collection[str],
    optional: Sequence[str] = (),
) -> tuple[list[Test], list[Finding]]:
    """Returns the tests that any name means, and an error for each of `names` that means none."""
    known, wanted = {test.id: _names_of(test.id, functions) for test in tests}, {*names, *optional}
    chosen = [test for test in tests if test.hides_tests or known[test.id] & wanted]
    every = set().union(*known.values())
    complete = not any(test.hides_tests for test in tests)
    unknown = [name for name in names if complete and name not in every]
    return chosen, [_unknown(name, every) for name in dict.fromkeys(unknown)]


def _names_of(id: str, functions: Collection[str]) -> set[str]:
    """Returns a test's id, its class, and its own name and its function's with and without that.

    PyTorch appends parameters after `_`, so only the source tells test_new_group_eager_init_True,
    a form of test_new_group, from test_new_group_local_sync, which is another test.
    """
    path, bracket, parameters = id.partition("[")
    *scope, plain = path.split("::")
    function, classes = plain, scope[1:]
    while function and function not in functions:
        function = function.rpartition("_")[0]
    names = {plain + bracket + parameters, function or plain}
    return {id, *classes, *names, *(f"{owner}::{name}" for owner in classes for name in names)}


def _unknown(name: str, known: Collection[str]) -> Finding:
    alike = [other for other in sorted(known) if other.count("::") == name.count("::")]
    nearest = ", ".join(get_close_matches(name, alike, n=3, cutoff=0)) or "none"
    return Finding.of("unknown_test", f"no test is named {name}; the nearest are: {nearest}")
