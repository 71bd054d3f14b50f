"""Each file of rules has a file of examples.

An example begins with `> code: words`, which the first finding of the lines below must have. In
those lines, WARN and INFO stand for NCCL's prefix, and RAISES for the start of a traceback.
"""

import re
import string
from pathlib import Path

import pytest

from ringcheck.analysis.rules import Depth, deaths
from ringcheck.analysis.rules.matching import Matcher
from ringcheck.analysis.rules.rule import FIRST_CONTACT
from ringcheck.analysis.rules.table import RULES
from ringcheck.model.explain.lines import Block
from ringcheck.model.run.finding_codes import CODES
from support.logs import diagnosed, spelt_out

EXAMPLES = [
    pytest.param(code, words, spelt_out(text), id=f"{path.stem}-{words}")
    for path in sorted(Path(__file__).with_name("examples").iterdir())
    for code, words, text in re.findall(r"(?m)^> (\w+): (.*)\n((?:(?!> ).*\n)+)", path.read_text())
]
PREFIXES = (" 3: ", "[1,0]<stderr>:", "[rank3]: ", "node1: ", "2026-01-02T03:04:05.1Z [pod/a/b] ")


@pytest.mark.parametrize(("code", "words", "text"), EXAMPLES)
def test_an_example_gives_its_finding_first(code, words, text):
    first = diagnosed(text)[0].finding
    assert (first.code, words in first.message) == (code, True), first.message
    assert first.advice


@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_launchers_prefix_changes_nothing(prefix):
    for code, words, text in (example.values for example in EXAMPLES):
        if text != "Terminated\n" or prefix != "node1: ":  # as in `State: Terminated`
            first = diagnosed("".join(prefix + line for line in text.splitlines(True)))[0].finding
            assert (first.code, words in first.message) == (code, True), text


def test_every_rule_has_an_example():
    met = {hit.rule for each in EXAMPLES for hit in Matcher().hits(Block(1, each.values[2]))}
    # The rules for deaths are each launcher's report crossed with each signal.
    assert {rule.signs for rule in deaths.RULES} <= {rule.signs for rule in met}
    unmet = [rule for rule in RULES if rule not in met and rule not in deaths.RULES]
    assert [(rule.signs[0], rule.message) for rule in unmet] == []


def test_a_message_uses_only_groups_that_its_pattern_has():
    for rule in RULES:
        used = {name for _, name, _, _ in string.Formatter().parse(rule.message + rule.advice)}
        used |= {"what"} if rule.quotes else set()
        assert used - {None} <= re.compile(rule.pattern).groupindex.keys(), rule


def test_rules_refer_only_to_codes_and_families_that_exist():
    known = {*CODES, FIRST_CONTACT, *(rule.family for rule in RULES)}
    for rule in RULES:
        assert {*rule.leads_to, *rule.follows, *rule.unless} <= known, rule


def test_a_rule_without_words_can_never_be_told():
    assert all(r.depth is Depth.CLUE and not r.leads_to for r in RULES if not r.message)
