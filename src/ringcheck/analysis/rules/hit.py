"""A line that a rule knows."""

import os
import re
from dataclasses import dataclass
from itertools import chain

from ringcheck.analysis.rules.rule import Rule
from ringcheck.model.explain.lines import Line
from ringcheck.model.run.finding_codes import Severity
from ringcheck.model.run.findings import Finding

_MAX_IN_RANGE = 1024  # srun writes the ranks of one host as `8-15`


@dataclass(frozen=True, eq=False, slots=True)
class Hit:
    rule: Rule
    groups: dict[str, str]  # those of the rule's pattern that matched
    number: int
    line: str  # from its start; a very long one is cut
    start: int  # of the rule's sign in the line
    is_sequel: bool = False  # an earlier line gave it its meaning, as a traceback does

    @property
    def ranks(self) -> tuple[int, ...]:
        """The ranks that the text names as at fault."""
        named = " ".join(self.groups.get(name, "") for name in ("rank", "rank2", "ranks"))
        ranks = (
            range(int(first), int(last or first) + 1)[:_MAX_IN_RANGE]
            for first, last in re.findall(r"(\d{1,9})(?:-(\d{1,9}))?", named)
        )
        return tuple(sorted(chain.from_iterable(ranks)))

    @property
    def hosts(self) -> tuple[str, ...]:
        return (self.groups["host"],) if "host" in self.groups else ()

    @property
    def peer(self) -> str | None:
        """The host name or the address of the other end."""
        return self.groups.get("peer")

    @property
    def pid(self) -> int | None:
        return self._number("pid")

    @property
    def local_rank(self) -> int | None:
        return self._number("local_rank")

    @property
    def bus(self) -> str | None:
        """The PCI address of the device at fault, as the line spells it."""
        return self.groups.get("bus")

    def finding(self, path: str, severity: Severity | None = None) -> Finding:
        words = dict(self.groups)
        if "errno" in words:
            words["errno"] = os.strerror(int(words["errno"]))
        return Finding.of(
            self.rule.code,
            self.rule.message.format_map(words),
            severity=severity,
            advice=self.rule.advice.format_map(words),
            ranks=self.ranks,
            hosts=self.hosts,
            evidence=Line.quoting(self.number, self.line).evidence(path),
        )

    def _number(self, name: str) -> int | None:
        return int(self.groups[name]) if name in self.groups else None
