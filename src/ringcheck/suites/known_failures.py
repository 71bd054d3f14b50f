"""Finds the known failures that mean a test, without trying each entry on each test."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

from ringcheck.formats.profiles import KnownFailure, KnownName
from ringcheck.suites.selection import glob

_FRAGMENT_LENGTH = 6


class KnownFailures:
    def __init__(self, entries: Sequence[KnownFailure]) -> None:
        self._entries = entries
        self._index = _index_of(tuple(entries))

    def matching(self, id: str) -> list[KnownFailure]:
        """Returns the entries in their order, expired ones included."""
        if not self._entries:
            return []
        return [self._entries[place] for place in sorted(self._index.places_for(id))]


class _Index:
    """A glob is filed under one fragment of its plain text, which every match must contain."""

    def __init__(self, entries: Sequence[KnownFailure]) -> None:
        self._ids: dict[str, list[int]] = defaultdict(list)
        self._names: dict[str, list[int]] = defaultdict(list)
        self._globs: dict[str, list[tuple[int, str]]] = defaultdict(list)
        self._compiled = cache(glob)
        fragments = {}
        for place, entry in enumerate(entries):
            if isinstance(entry, KnownName):
                self._names[entry.test].append(place)
            elif len(parts := re.split(r"[*?]", entry.test)) == 1:
                self._ids[entry.test].append(place)
            else:
                length = min(max(map(len, parts)), _FRAGMENT_LENGTH)
                fragments[place] = [each for part in parts for each in _fragments(part, length)]
        # What few entries have, few tests have.
        counts = Counter(each for found in fragments.values() for each in found)
        for place, found in fragments.items():
            self._globs[min(found, key=counts.__getitem__)].append((place, entries[place].test))
        self._lengths = set(map(len, self._globs))

    def places_for(self, id: str) -> set[int]:
        places = set(self._ids.get(id, ()))
        for name in _names_of(id) if self._names else ():
            places.update(self._names.get(name, ()))
        for length in self._lengths:
            for fragment in self._globs.keys() & _fragments(id, length):
                candidates = self._globs[fragment]
                places.update(place for place, text in candidates if self._compiled(text).match(id))
        return places


_index_of = lru_cache(maxsize=4)(_Index)  # the suites of a run mostly have the same entries


def _fragments(text: str, length: int) -> list[str]:
    return [text[start : start + length] for start in range(len(text) - length + 1)]


def _names_of(id: str) -> Iterable[str]:
    """`a.py::Class::test[1]` is also `test[1]` and `Class.test[1]`, as in a JUnit report."""
    path, bracket, parameters = id.partition("[")
    *scope, own = path.split("::")
    own += bracket + parameters
    return (id, own, f"{scope[-1]}.{own}") if len(scope) > 1 else (id, own)
