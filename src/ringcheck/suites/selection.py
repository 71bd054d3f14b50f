"""Narrows the listed tests by patterns for their names, by an earlier run and to one shard."""

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import filterfalse

from ringcheck.model.errors import UsageError
from ringcheck.suites.suite import GONE, Test

Listed = Mapping[str, Sequence[Test]]  # by suite


@dataclass(frozen=True)
class Shard:
    index: int = 1  # from 1
    count: int = 1

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"


def glob(pattern: str) -> re.Pattern[str]:
    """Compiles `*` and `?` as in a gtest filter. Brackets are plain, as many names have them."""
    first, *rest = (re.escape(part).replace(r"\?", ".") for part in pattern.split("*"))
    # A look-ahead with a back reference never backtracks, so many stars stay cheap.
    middle = (f"(?=(.*?{part}))(?:\\{n})" for n, part in enumerate(rest[:-1], start=1))
    return re.compile(first + "".join(middle) + (f".*{rest[-1]}" if rest else "") + r"\Z", re.S)


@dataclass(frozen=True)
class _Filter:
    wanted: Sequence[str]
    unwanted: Sequence[str] = ()


def _read_filter(text: str, names: Collection[str]) -> _Filter:
    """Reads gtest's `A:B-C:D`. Other frameworks' names have such marks too, so a name wins."""
    if not {":", "-"} & set(text) or _means_a_test(text, names):
        return _Filter([text])
    # Among names like `ring` and `ring-large`, the slip `ring-lage` must not choose `ring`.
    like_gtest = all("." in name and "-" not in name for name in names)
    wanted, *unwanted = re.split("-" if like_gtest else "^-|:-", text, maxsplit=1)
    return _Filter(_patterns(wanted) or ["*" if unwanted else text], _patterns("".join(unwanted)))


def _read_exclusion(text: str, names: Collection[str]) -> list[str]:
    patterns = _patterns(text)
    # `mpi:*` is about names that begin so, even while there are none.
    is_whole = len(patterns) < 2 or "*" in patterns or _means_a_test(text, names)
    return [text] if is_whole else patterns


def _patterns(text: str) -> list[str]:
    return list(filter(None, re.split("(?<!:):(?!:)", text)))  # pytest's `::` stays


def _means_a_test(pattern: str, names: Iterable[str]) -> bool:
    return any(map(glob(pattern).match, names))


def match_globs(
    tests: Sequence[Test],
    include: Iterable[str],
    exclude: Iterable[str],
    all_names: Collection[str] | None = None,
) -> tuple[list[Test], list[str]]:
    """Returns the tests that the filters leave, and the patterns of `include` that mean no test.

    `all_names` are those of every suite that the filters are for, so that all read them alike.
    """
    names = [test.id for test in tests]
    all_names = names if all_names is None else all_names
    filters = [_read_filter(text, all_names) for text in include]
    wanted: set[str] = set()
    idle = []
    for each in filters:
        matches = {pattern: set(filter(glob(pattern).match, names)) for pattern in each.wanted}
        idle += [pattern for pattern, ids in matches.items() if not ids]
        wanted |= _without(set().union(*matches.values()), each.unwanted)
    kept = _without(
        {test.id for test in tests if not filters or test.id in wanted or test.hides_tests},
        (pattern for text in exclude for pattern in _read_exclusion(text, all_names)),
    )
    chosen = [test for test in tests if test.id in kept]
    return chosen, [] if idle and any(test.hides_tests for test in chosen) else idle


def _without(names: set[str], patterns: Iterable[str]) -> set[str]:
    for pattern in patterns:
        names = set(filterfalse(glob(pattern).match, names))
    return names


def stable_hash(text: str) -> int:
    """Hashes alike on every host and in every release, since shards and seeds rest on it."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "big")


def parse_shard(text: str | None, env: Mapping[str, str]) -> Shard:
    source = "--shard"
    if text is None:
        index, count = env.get("SHARD_INDEX", ""), env.get("TOTAL_SHARDS", "")
        if not (index or count):
            return Shard()
        text, source = f"{index}/{count}", "SHARD_INDEX/TOTAL_SHARDS"
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
    if not (match and 1 <= int(match[1]) <= int(match[2])):
        raise UsageError(f"{source} is {text!r}; give I/N with I from 1 to N, like 2/4")
    return Shard(int(match[1]), int(match[2]))


@dataclass(frozen=True)
class Selection:
    filters: Sequence[str] = ()
    excludes: Sequence[str] = ()
    # By suite, the tests that an earlier run names; None for all that a suite has.
    only: Mapping[str, Collection[str] | None] | None = None
    shard: Shard = Shard()

    def apply(self, listed: Listed, *, complete: bool) -> dict[str, list[Test]]:
        """Returns the chosen tests. If the lists are `complete`, an idle filter is a mistake."""
        chosen = {}
        idle = None if listed else set(self.filters)
        names = [test.id for tests in listed.values() for test in tests]
        for name, tests in listed.items():
            by_id = {test.id: test for test in tests}
            kept, idle_here = match_globs(list(by_id.values()), self.filters, self.excludes, names)
            idle = set(idle_here) if idle is None else idle.intersection(idle_here)
            kept = _with_companions(self._named(name, kept, by_id), by_id)
            chosen[name] = self._in_shard(kept, by_id) if self.shard.count > 1 else kept
        if idle and complete:
            raise UsageError(
                f"--filter {min(idle)!r} matches no test; it must match a whole name, "
                "with * for any text, and --dry-run lists the names"
            )
        return chosen

    def _named(self, suite: str, tests: list[Test], listed: Mapping[str, Test]) -> list[Test]:
        if self.only is None or (names := self.only.get(suite, ())) is None:
            return tests
        # A file that failed to import stood for the tests that it has now.
        wanted = [t for t in tests if t.id in names or t.id.partition("::")[0] in names]
        present = {*listed, *(id.partition("::")[0] for id in listed)}
        gone = [Test(id, GONE) for id in sorted(names) if id not in present]
        return wanted + match_globs(gone, self.filters, self.excludes, {*listed, *names})[0]

    def _in_shard(self, tests: list[Test], listed: Mapping[str, Test]) -> list[Test]:
        """Chooses by name alone, so that hosts agree whatever their histories and other tests."""
        leaders = _leaders(listed)
        return [
            test
            for test in tests
            if stable_hash(leaders.get(test.id, test.id)) % self.shard.count == self.shard.index - 1
        ]


def _with_companions(tests: list[Test], listed: Mapping[str, Test]) -> list[Test]:
    have = {test.id for test in tests}
    for test in tests:  # it grows
        for id in test.brings:
            if id not in have:
                have.add(id)
                tests.append(listed[id])
    return tests


def _leaders(tests: Mapping[str, Test]) -> dict[str, str]:
    """Maps tests that depend on each other in any way to the first name among them."""
    neighbours: dict[str, list[str]] = {}
    for test in tests.values():
        for id in filter(tests.__contains__, (*test.after, *test.brings)):
            neighbours.setdefault(test.id, []).append(id)
            neighbours.setdefault(id, []).append(test.id)
    leaders: dict[str, str] = {}
    for first in sorted(neighbours):
        reached = [first]
        while reached:
            if (id := reached.pop()) not in leaders:
                leaders[id] = first
                reached += neighbours[id]
    return leaders
