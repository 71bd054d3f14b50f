"""Finds known messages in logs, and puts the likely root cause first."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ringcheck.analysis.rules import RULES, Depth, Rule
from ringcheck.model.explain.lines import WARN_MARK, Block, Line
from ringcheck.model.run.finding_codes import CODES, Severity
from ringcheck.model.run.findings import Finding, worst_first

_MAX_CHARACTERS = 2000  # of a line that are looked at
_MAX_OTHER_WARNINGS = 5
_MAX_WARNINGS_EXAMINED = 10_000
_NUMBERS = re.compile(r"0x[0-9a-f]+|\d+")
_OTHER_WARNING = Rule(
    "library_warning",
    (WARN_MARK,),
    "the library warned: {what}",
    "if the launch failed, start from its first warning; passing ones print warnings too",
    r" NCCL WARN (?P<what>.{0,200})",
    depth=Depth.FAULT,
)


@dataclass(frozen=True, eq=False)
class _Hit:
    rule: Rule
    groups: dict[str, str]
    path: str
    line: Line
    place: tuple[int, int]  # the file's turn, and the line


class Diagnosis:
    """Keeps the first line for each code, over any number of files."""

    def __init__(self) -> None:
        self._hits: dict[str, _Hit] = {}
        self._other_warnings: dict[str, _Hit] = {}
        self._examined: set[str] = set()
        self._paths: dict[str, int] = {}

    def feed_block(self, path: str, block: Block) -> None:
        self._paths.setdefault(path, len(self._paths))
        for rule in RULES:
            known = self._hits.get(rule.family or rule.code)
            if known is None or (known.path == path and known.place[1] >= block.first):
                for sign in rule.signs:
                    self._find(rule, sign, path, block)
        self._find_other_warnings(path, block)

    def _find(self, rule: Rule, sign: str, path: str, block: Block) -> None:
        for number, line in _lines_with(sign, block, rule.at_info):
            if hit := self._match(rule, path, number, line):
                known = self._hits.setdefault(rule.family or rule.code, hit)
                if hit.place < known.place:
                    self._hits[rule.family or rule.code] = hit
                return

    def _find_other_warnings(self, path: str, block: Block) -> None:
        for number, line in _lines_with(WARN_MARK, block):
            if (
                len(self._other_warnings) >= _MAX_OTHER_WARNINGS
                or len(self._examined) >= _MAX_WARNINGS_EXAMINED
            ):
                return
            message = line.partition(WARN_MARK)[2]
            if message in self._examined:
                continue
            self._examined.add(message)
            if not any(_applies(rule, line) for rule in RULES) and (
                hit := self._match(_OTHER_WARNING, path, number, line)
            ):
                self._other_warnings.setdefault(_NUMBERS.sub("", message), hit)

    def _match(self, rule: Rule, path: str, number: int, line: str) -> _Hit | None:
        if match := re.search(rule.pattern, line):
            groups = {name: text.strip()[:200] for name, text in match.groupdict().items()}
            return _Hit(rule, groups, path, Line.quoting(number, line), (self._paths[path], number))
        return None

    def findings(self, *, passed: bool = False) -> list[Finding]:
        """Root cause first. Where the work `passed`, what it survived is only a warning."""
        hits = {hit: self._severity(hit.rule, passed) for hit in self._telling_hits()}
        errors = [hit for hit, severity in hits.items() if severity == "error"]
        others = list(self._other_warnings.values())
        hits |= dict.fromkeys(others, CODES[_OTHER_WARNING.code].severity)
        if others and errors and all(_may_follow_from(error, others[0]) for error in errors):
            hits[others[0]] = "error"
        ordered = sorted(hits, key=lambda hit: (hit.rule.depth, hit.place))
        return worst_first(_finding(hit, hits[hit]) for hit in ordered)

    def _telling_hits(self) -> list[_Hit]:
        """One for each line, and that the run ended badly only where nothing says more."""
        by_line: dict[tuple[int, int], _Hit] = {}
        for hit in sorted(self._hits.values(), key=lambda hit: hit.rule.depth):
            by_line.setdefault(hit.place, hit)
        hits = list(by_line.values())
        exits = [hit for hit in hits if hit.rule.depth is Depth.EXIT]
        others = [hit for hit in hits if hit.rule.depth is not Depth.EXIT]
        if any(hit.rule.fatal for hit in others):
            return others
        return others + sorted(exits, key=lambda hit: RULES.index(hit.rule))[:1]

    def _severity(self, rule: Rule, passed: bool) -> Severity:
        usual = CODES[rule.code].severity
        if passed:
            return "warning" if usual == "error" and not rule.fatal else usual
        return "error" if any(code in self._hits for code in rule.leads_to) else usual


def _may_follow_from(error: _Hit, warning: _Hit) -> bool:
    later = error.path != warning.path or error.place > warning.place
    return error.rule.depth >= Depth.SYMPTOM and later


def _applies(rule: Rule, line: str) -> bool:
    return any(sign in line for sign in rule.signs) and bool(re.search(rule.pattern, line))


def _lines_with(sign: str, block: Block, at_info: bool = False) -> Iterator[tuple[int, str]]:
    for at in block.any_with(sign) if at_info else block.others_with(sign):
        line = block.lines[at]
        start = max(0, line.find(sign) - _MAX_CHARACTERS // 2)
        yield block.first + at, line[start : start + _MAX_CHARACTERS]


def _finding(hit: _Hit, severity: Severity) -> Finding:
    rule = hit.rule
    return Finding.of(
        rule.code,
        rule.message.format_map(hit.groups),
        severity=severity,
        advice=rule.advice,
        ranks=tuple(sorted(int(text) for name, text in hit.groups.items() if "rank" in name)),
        evidence=hit.line.evidence(hit.path),
    )
