import pytest

from support.cli import in_process
from support.histories import BAD, GOOD, history

SEARCH = "--good HEAD~ --build make"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (SEARCH, "give the work after --"),
        (f"{SEARCH} -- torch", "choose from: bench, check, test"),
        (f"{SEARCH} -- bench", "give --library"),
        (f"{SEARCH} -- bench --no-such", "No such option"),
        (f"{SEARCH} --library x -- bench --against y", "leave --against out"),
        (f"{SEARCH} -- test --out x", "put it before --"),
        (f"{SEARCH} --library /opt/lib -- check", "lies outside"),
        (f"{SEARCH} --library ../lib -- check", "lies outside"),
        (f"{SEARCH} --repo /nowhere -- test", "name a git checkout"),
        (f"{SEARCH} --bad=--all -- test", "has no commit '--all'"),
        (f"{SEARCH} --bad HEAD~ -- test", "the same commit"),
        (f"{SEARCH} -- test", "name a profile"),
        (f"{SEARCH} source -- test", "is for commits"),
        ("--good HEAD --bad HEAD~ --build make -- test", "is newer than"),
        ("--good HEAD~ -- test", "give --build"),
        ("-- test", "give --good"),
        ("source -- check", "at least two"),
        ("source ./source -- check", "stands twice"),
        ("source lost -- check", "there is no build lost"),
    ],
)
def test_mistakes_are_named(words, said):
    history(GOOD, BAD)
    words = words.replace("make", "true").split()
    assert said in in_process("bisect", *words, expect=2).stderr
