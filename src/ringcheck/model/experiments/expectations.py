"""Statements about a fact: `4`, `at least 2`, `baseline`, `min(baseline, 4)`, `not slower`."""

import operator
import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from msgspec import Struct

from ringcheck.model.bench.benchmarks import BASELINE
from ringcheck.model.errors import UsageError, unknown_name
from ringcheck.model.experiments.facts import CHOICES, KINDS, TIME, Facts
from ringcheck.model.experiments.orders import format_order, parse_order, resolve_order

_RELATIONS: dict[str, Callable[[float, float], bool]] = {
    "": operator.eq,
    "not": operator.ne,
    "at least": operator.ge,
    "at most": operator.le,
    "above": operator.gt,
    "below": operator.lt,
}
_SYMBOLS = {"==": "", "!=": "not", ">=": "at least", "<=": "at most", ">": "above", "<": "below"}
_STATEMENT = re.compile(r"(?:(not|at least|at most|above|below) |([=!<>]=|[<>]) ?)?(.+)", re.I)
_NUMBER = r"\d{1,9}(?:\.\d{1,9})?"
_FORMULA = re.compile(rf"(min|max)\(baseline,({_NUMBER})\)|({_NUMBER})\*baseline")
_FLAGS = {"yes": "true", "no": "false"}


class Expectation(Struct, frozen=True):
    fact: str
    relation: str
    value: str

    @property
    def needs_baseline(self) -> bool:
        return self.value == BASELINE or bool(_FORMULA.fullmatch(self.value))

    @property
    def expects_no_change(self) -> bool:
        if self.fact == TIME:
            return self.failure({TIME: "unchanged"}, {}) is None
        return (self.relation, self.value) == ("", BASELINE)

    def failure(self, facts: Facts, baseline: Facts, verb: str = "expected") -> str | None:
        """Returns why it does not hold, or None. What is unknown never holds."""
        stated = " ".join(filter(None, (verb, self.relation, self.value)))
        if self.fact not in facts:
            source = "launches do" if self.fact == TIME else "debug log does"
            return f"{self.fact}: {stated}, but the {source} not show it"
        if self.needs_baseline and self.fact not in baseline:
            return f"{self.fact}: {stated}, but the baseline's is unknown"
        found, wanted = facts[self.fact], self._wanted(facts, baseline)
        if self._holds(found, wanted):
            return None
        worked_out = f" ({wanted})" if wanted != self.value else ""
        return f"{self.fact} is {found}; {stated}{worked_out}"

    def _wanted(self, facts: Facts, baseline: Facts) -> str:
        if self.value == BASELINE:
            return baseline[self.fact]
        if formula := _FORMULA.fullmatch(self.value):
            base = float(baseline[self.fact])
            if formula[3]:
                return f"{base * float(formula[3]):g}"
            return f"{(min if formula[1] == 'min' else max)(base, float(formula[2])):g}"
        if KINDS[self.fact] == "order":
            order = resolve_order(self.value, int(facts.get("ranks", 1)))
            start = order.index(0)  # the library prints a ring from rank 0
            return format_order(order[start:] + order[:start])
        return self.value

    def _holds(self, found: str, wanted: str) -> bool:
        if KINDS[self.fact] == "number":
            return _RELATIONS[self.relation](float(found), float(wanted))
        found, wanted = found.lower(), wanted.lower()
        # A fact may list several values, such as the protocols of all sizes.
        matches = [fnmatchcase(value, wanted) for value in found.split(", ")]
        if self.relation == "not":
            return not (found == wanted or any(matches))
        return found == wanted or all(matches)


def parse_expectation(fact: str, text: str) -> Expectation:
    if fact not in KINDS:
        raise UsageError(unknown_name("fact", fact, KINDS))
    match = _STATEMENT.fullmatch(" ".join(text.split()))
    if not match:
        raise UsageError("expected a value")
    relation = _SYMBOLS[match[2]] if match[2] else (match[1] or "").lower()
    if KINDS[fact] != "number" and relation not in ("", "not"):
        raise UsageError(f"{fact} is not a number, so it cannot be {relation!r} anything")
    return Expectation(fact, relation, _parse_value(fact, match[3]))


def _parse_value(fact: str, text: str) -> str:
    word = text.lower().replace(" ", "")
    if word == BASELINE and fact != TIME:
        return word
    if KINDS[fact] == "order":
        return parse_order(text)
    if KINDS[fact] == "number":
        if not (re.fullmatch(_NUMBER, word, re.ASCII) or _FORMULA.fullmatch(word)):
            raise UsageError(
                f"{text!r} is not a number; write it like 4, at least 2, baseline, "
                "2 * baseline or min(baseline, 4)"
            )
        return word
    if fact not in CHOICES:
        return text
    word = _FLAGS.get(word, word)
    if word not in CHOICES[fact]:
        raise UsageError(unknown_name("value", text, CHOICES[fact]))
    return word
