"""Gathers the known messages of logs, and puts the likely root cause first."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, get_args

from ringcheck.analysis.rules import Depth, Rule
from ringcheck.analysis.rules.hit import Hit
from ringcheck.analysis.rules.matching import Matcher, all_rules
from ringcheck.analysis.rules.rule import FIRST_CONTACT
from ringcheck.model.explain.lines import WARN_MARK, Block
from ringcheck.model.run.finding_codes import CODES, Severity
from ringcheck.model.run.findings import Finding

_MAX_PRINTERS = 4096  # whose line is kept, for one message
_MAX_QUOTES = 5  # different messages of one code, where its rule quotes them
_TEARDOWN = ("peer_lost", "echo")
_NUMBERS = re.compile(r"0x[0-9a-f]+|\d+")
_TIMES = re.compile(r"(?<![\d:])\d\d:\d\d:\d\d(?:[.,]\d+)?|\[ *\d+\.\d+\]")

_Subject = tuple[str, str, bool]


@dataclass(frozen=True)
class Diagnosed:
    finding: Finding
    hit: Hit
    path: str
    lines: tuple[tuple[str, Hit], ...]  # the first of each printer, with the path of its file
    inferred: bool = False  # healthy jobs print it too; it leads because it fits the failure


@dataclass(eq=False)
class _Message:
    """The lines that say one thing."""

    hit: Hit  # the first
    path: str
    place: tuple[int, int]  # the file's turn, and the line
    lines: dict[tuple[object, ...], tuple[str, Hit]] = field(default_factory=dict)

    @property
    def rule(self) -> Rule:
        return self.hit.rule

    def is_among(self, codes_or_families: tuple[str, ...]) -> bool:
        return self.rule.code in codes_or_families or self.rule.family in codes_or_families


class _Key(NamedTuple):
    rule: Rule
    quoted: str


class Diagnosis:
    """Keeps what any number of files say."""

    def __init__(self) -> None:
        self._messages: dict[_Key, _Message] = {}
        self._turns: dict[str, int] = {}
        self._matchers: dict[str, Matcher] = {}

    def feed_block(self, path: str, block: Block) -> None:
        if path not in self._matchers:
            self._matchers = {path: Matcher()}  # files are fed one after the other
        for hit in self._matchers[path].hits(block):
            self._add(path, hit)

    def absorb(self, other: "Diagnosis") -> None:
        """Adds what `other` was fed, as if it had been fed to this one now."""
        lines = [line for message in other._messages.values() for line in message.lines.values()]
        for path, hit in sorted(lines, key=lambda line: (other._turns[line[0]], line[1].number)):
            self._add(path, hit)

    def findings(self, *, passed: bool = False) -> list[Finding]:
        """Root cause first. Where the work `passed`, what it survived is only a warning."""
        return [each.finding for each in self.ranked(passed=passed)]

    def ranked(self, *, passed: bool = False, beside: Collection[str] = ()) -> list[Diagnosed]:
        """The findings, each with the lines behind it.

        `beside` are the codes of what else is known of the job, such as a table that stops short.
        Where the logs say no more than that it ended, a clue may explain one of those.
        """
        known = self._messages.values()
        messages = [each for each in known if not any(_silences(other, each) for other in known)]
        messages.sort(key=lambda each: (each.rule.depth, each.place))
        told = _telling(messages)
        severities = {
            message: _severity(message.rule, passed)
            for message in told
            if message.rule.depth is not Depth.CLUE
        }
        errors = [message for message, severity in severities.items() if severity == "error"]
        if warning := _warning_behind(errors, told):
            severities[warning] = "error"
        clue = None if passed else _deepest_clue(_unexplained(errors, beside), messages)
        if clue:
            severities.pop(clue, None)
            severities = {clue: "error", **severities}
        return [
            Diagnosed(
                each.hit.finding(each.path, severities[each]),
                each.hit,
                each.path,
                _lines_like(each, messages),
                inferred=each is clue,
            )
            for each in sorted(severities, key=lambda m: get_args(Severity).index(severities[m]))
        ]

    def is_only_teardown(self) -> bool:
        """Whether all errors are warnings that the library prints as ranks leave out of step."""
        return all(
            each.hit.rule.topic in _TEARDOWN and WARN_MARK in hit.line
            for each in self.ranked()
            if each.finding.severity == "error"
            for _, hit in each.lines
        )

    def _add(self, path: str, hit: Hit) -> None:
        key = _Key(hit.rule, _quoted(hit))
        if key not in self._messages:
            if sum(known.rule is hit.rule for known in self._messages) >= _MAX_QUOTES:
                return
            turn = self._turns.setdefault(path, len(self._turns))
            self._messages[key] = _Message(hit, path, (turn, hit.number))
        lines = self._messages[key].lines
        if len(lines) < _MAX_PRINTERS:
            self._turns.setdefault(path, len(self._turns))
            printer = _TIMES.sub("", hit.line[: hit.start])
            named = (hit.ranks, hit.hosts, hit.pid, hit.local_rank, hit.bus, hit.peer)
            lines.setdefault((path, printer, named), (path, hit))


def _quoted(hit: Hit) -> str:
    return _NUMBERS.sub("", hit.groups["what"]) if hit.rule.quotes else ""


def _subject(message: _Message) -> _Subject:
    """The kernel's line and the program's both count, since only the second names a rank."""
    return message.rule.topic, _quoted(message.hit), message.rule.depth is Depth.ROOT


def _telling(messages: list[_Message]) -> list[_Message]:
    """The deepest of each subject, and that the run ended badly only where nothing says more."""
    deepest: dict[_Subject, _Message] = {}
    for message in messages:
        deepest.setdefault(_subject(message), message)
    exits = [message for message in deepest.values() if message.rule.depth is Depth.EXIT]
    others = [message for message in deepest.values() if message.rule.depth is not Depth.EXIT]
    if any(message.rule.fatal for message in others):
        return others
    return others + sorted(exits, key=lambda message: all_rules().index(message.rule))[:1]


def _silences(other: _Message, message: _Message) -> bool:
    if other.is_among(message.rule.unless):
        return True
    earlier = other.path == message.path and other.place < message.place
    return earlier and other.rule.depth < Depth.CLUE and other.is_among(message.rule.follows)


def _severity(rule: Rule, passed: bool) -> Severity:
    if rule.fatal:
        return "error"
    usual = CODES[rule.code].severity
    return "warning" if passed and usual == "error" else usual


def _warning_behind(errors: list[_Message], messages: Iterable[_Message]) -> _Message | None:
    """The first unknown warning, if all errors can have followed from it."""
    first = next((each for each in messages if each.rule.code == "library_warning"), None)
    if first and errors and all(_may_follow_from(error, first) for error in errors):
        return first
    return None


def _may_follow_from(error: _Message, warning: _Message) -> bool:
    later = error.path != warning.path or error.place > warning.place
    return error.rule.depth >= Depth.SYMPTOM and (later or error.rule.depth is Depth.EXIT)


def _unexplained(errors: list[_Message], beside: Collection[str]) -> set[str]:
    """The codes and families whose cause would be the cause of the whole failure."""
    if not errors:
        return set(beside)
    lead = errors[0].rule
    if lead.depth is Depth.EXIT:
        return {lead.code, lead.family, *beside}
    is_hang = lead.code in ("collective_timeout", "time_limit")
    return {lead.code, lead.family, *({FIRST_CONTACT}.intersection(beside) if is_hang else ())}


def _deepest_clue(effects: set[str], messages: list[_Message]) -> _Message | None:
    """The first message that leads to one of `effects`, or the one that leads to it in turn."""
    clues = [each for each in messages if effects.intersection(each.rule.leads_to)]
    if not clues:
        return None
    clue = min(clues, key=lambda each: each.place)
    others = [each for each in messages if each is not clue]
    return _deepest_clue({clue.rule.family}, others) or clue


def _lines_like(told: _Message, messages: list[_Message]) -> tuple[tuple[str, Hit], ...]:
    """Its own lines, and those of other wordings that are as deep."""
    kind = (_subject(told), told.rule.depth)
    alike = (each for each in messages if (_subject(each), each.rule.depth) == kind)
    return tuple(line for message in alike for line in message.lines.values())
