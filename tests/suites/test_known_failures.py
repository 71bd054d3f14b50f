import random

from ringcheck.formats.profiles import KnownFailure, KnownName
from ringcheck.suites.known_failures import KnownFailures
from ringcheck.suites.selection import glob


def test_the_index_finds_what_trying_every_glob_finds():
    chance = random.Random(1)

    def text(letters):
        return "".join(chance.choices(letters, k=chance.randint(1, 12)))

    entries = [KnownFailure(text("aabb.*?"), str(number)) for number in range(300)]
    known, found = KnownFailures(entries), 0
    for id in (text("ab.") for _ in range(300)):
        expected = [entry for entry in entries if glob(entry.test).match(id)]
        assert known.matching(id) == expected
        found += len(expected)
    assert found > 300


def test_a_name_is_whole_with_or_without_its_class():
    names = ("test_a", "Ring.test_b", "test_c[x::y]", "test_*", "Tree.Sum")
    known = KnownFailures([KnownName(name, "why") for name in names])
    meant = {
        "t.py::test_a": ["test_a"],
        "t.py::Ring::test_a": ["test_a"],
        "t.py::Ring::test_a_more": [],
        "t.py::Ring::test_a[1]": [],
        "t.py::Ring::test_b": ["Ring.test_b"],
        "t.py::BigRing::test_b": [],
        "t.py::test_b": [],
        "t.py::Ring::test_c[x::y]": ["test_c[x::y]"],
        "Tree.Sum": ["Tree.Sum"],
    }
    assert {id: [entry.test for entry in known.matching(id)] for id in meant} == meant
