"""Finds the rule of each line, at a cost that hardly grows with the number of rules.

Lines that differ only in their numbers have one shape. The words of a block's shapes select the
few signs that can be in it, and only lines whose shape holds a sign meet a rule's pattern.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import compress
from string import ascii_letters
from typing import AnyStr, NamedTuple

from ringcheck.analysis.rules.hit import Hit
from ringcheck.analysis.rules.rule import Rule
from ringcheck.analysis.rules.sequels import Sequels
from ringcheck.model.explain.lines import Block, places_of, shape_of

_MAX_REPEATS = 10_000  # of one message in a file; enough for a line from each rank of a large job
_MAX_INFO_REPEATS = 1000  # such a message holds a host's address, or few ranks print it
_MAX_MESSAGES = 50_000  # whose repeats are counted
_MAX_CHARACTERS = 2000  # of a line that are looked at
_MAX_QUOTED = 200
_LETTERS_ONLY = bytes(byte if chr(byte) in ascii_letters else ord(" ") for byte in range(256))


class _Sign(NamedTuple):
    turn: int  # of its rule; the first rule that fits a line is used
    text: str
    rule: Rule
    shape: bytes
    words: frozenset[bytes]


def all_rules() -> tuple[Rule, ...]:
    # Loaded with the first log, since most commands that can read one never do.
    from ringcheck.analysis.rules.table import RULES

    return RULES


class Matcher:
    """Follows one file, block by block."""

    def __init__(self) -> None:
        self._sequels = Sequels()
        self._seen: Counter[bytes | str] = Counter()

    def hits(self, block: Block) -> list[Hit]:
        """At most one for each line, in the order of the lines."""
        found = dict(self._in_info_lines(block)) | dict(self._in_other_lines(block))
        for at, start, text in self._sequels.find(block):
            signs = _signs_among(shape_of(text[:_MAX_CHARACTERS]))
            saw_more = at in found and found[at].rule.above
            if not saw_more and (known := _first_match(signs, [text], 0)):
                line = block.lines[at][:_MAX_CHARACTERS]
                found[at] = Hit(known.rule, known.groups, block.first + at, line, start, True)
        if len(self._seen) > _MAX_MESSAGES:
            self._seen = Counter(dict(self._seen.most_common(_MAX_MESSAGES // 10)))
        return [found[at] for at in sorted(found)]

    def _in_other_lines(self, block: Block) -> Iterator[tuple[int, Hit]]:
        shapes = b"\n".join(block.distinct_shapes)
        signs: defaultdict[bytes, list[_Sign]] = defaultdict(list)
        # Repeats are counted from a sign on, which leaves out the name of the host.
        messages: defaultdict[bytes, set[bytes]] = defaultdict(set)
        for wanted, alike in _by_shape(_signs_among(block.vocabulary)).items():
            for shape, start in _lines_with(wanted, shapes, b"\n"):
                signs[shape] += alike
                if self._seen[shape[start:]] < _MAX_REPEATS:
                    messages[shape].add(shape[start:])
        # A line meets all its signs or none, so that it never falls to a more general rule.
        candidates = {shape: sorted(signs[shape]) for shape in messages}
        chosen = map(candidates.__contains__, block.shapes if candidates else ())
        for at, shape in compress(zip(block.others, block.shapes, strict=False), chosen):
            for message in messages[shape]:
                self._seen[message] += 1
            if hit := _first_match(candidates[shape], block.lines, at, block.first):
                yield at, hit

    def _in_info_lines(self, block: Block) -> Iterator[tuple[int, Hit]]:
        messages = "\n".join(block.distinct_messages)
        candidates: dict[str, _Sign] = {}
        for sign in _info_signs() if messages else ():
            for message, _ in _lines_with(sign.text, messages, "\n"):
                if self._wants(sign, message) and _first_match([sign], [message], 0):
                    candidates.setdefault(message, sign)
        for at in places_of(candidates, block.messages):
            sign = candidates[message := block.messages[at]]
            if self._wants(sign, message):
                self._seen.update((message, sign.text))
                if hit := _first_match([sign], block.lines, at, block.first):
                    yield at, hit

    def _wants(self, sign: _Sign, message: str) -> bool:
        """One line is enough for a rule that only tells others that it was met."""
        if sign.rule.message:
            return self._seen[message] < _MAX_INFO_REPEATS
        return not self._seen[sign.text]


def _lines_with(wanted: AnyStr, text: AnyStr, line_break: AnyStr) -> Iterator[tuple[AnyStr, int]]:
    """Each line that holds `wanted`, and where."""
    end = 0
    while (at := text.find(wanted, end)) >= 0:
        start, end = text.rfind(line_break, 0, at) + 1, text.find(line_break, at)
        end = len(text) if end < 0 else end
        yield text[start:end], at - start


def _by_shape(signs: Iterable[_Sign]) -> dict[bytes, list[_Sign]]:
    grouped = defaultdict(list)
    for sign in signs:
        grouped[sign.shape].append(sign)
    return grouped


def _first_match(signs: Iterable[_Sign], lines: list[str], at: int, first: int = 0) -> Hit | None:
    line = lines[at]
    for sign in signs:
        start = line.find(sign.text)
        if start < 0:
            continue
        rule = sign.rule
        cut = max(0, start - _MAX_CHARACTERS // 2)
        shown = text = line[cut : cut + _MAX_CHARACTERS]
        if rule.above or rule.below:
            around = lines[max(0, at - rule.above) : at + 1 + rule.below]
            text = "\n".join(each[:_MAX_CHARACTERS] for each in around)
        if match := _pattern_of(rule).search(text):
            named = match.groupdict().items()
            groups = {name: said.strip()[:_MAX_QUOTED] for name, said in named if said is not None}
            return Hit(rule, groups, first + at, shown, start - cut)
    return None


@cache
def _pattern_of(rule: Rule) -> re.Pattern[str]:
    return re.compile(rule.pattern)


def _signs_among(shapes: bytes) -> list[_Sign]:
    """The signs whose words all occur, in the order of their rules."""
    words, index = _words(shapes), _signs_by_word()
    return sorted(s for word in index.keys() & words for s in index[word] if s.words <= words)


def _words(shapes: bytes) -> frozenset[bytes]:
    return frozenset(shapes.translate(_LETTERS_ONLY).split())


@cache
def _signs_by_word() -> dict[bytes, list[_Sign]]:
    index = defaultdict(list)
    for turn, rule in enumerate(all_rules()):
        for text in rule.signs:
            shape = shape_of(text)
            sign = _Sign(turn, text, rule, shape, _words(shape))
            index[max(sign.words, key=len)].append(sign)
    return dict(index)


@cache
def _info_signs() -> list[_Sign]:
    signs = (sign for each in _signs_by_word().values() for sign in each)
    return sorted(sign for sign in signs if sign.rule.at_info)
