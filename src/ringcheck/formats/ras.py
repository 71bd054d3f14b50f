"""Reads the status reports of NCCL's and RCCL's RAS subsystem, as text."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from ringcheck.formats.prefixes import split_prefix
from ringcheck.model.explain.lines import Block, Line
from ringcheck.model.explain.ras import RasProblem, RasReport, RasTrouble

_MAX_LINES = 200_000  # of all the reports in a file
_N = r"\d{1,20}"

_OPENING = re.compile(r"CCL version (\S+) compiled with|^\W*Job summary\W*$")
_GROUP = re.compile(rf"{_N}\s+({_N})\s+{_N}\s+[\d-]+\s+({_N})\s+{_N}\s+[A-Z]")
_HEADING = re.compile(r"(?:#?\d+-\d+ \((\w+)\) )?(INCOMPLETE|DEAD|ERROR|MISMATCH|TIMEOUT)$")
_RANK = re.compile(rf"Rank ({_N}) ")
_PROCESS = re.compile(r"[Pp]rocess (\d+) on node (\S+)")
_PROGRESS = re.compile(rf"launched up to operation ({_N})|not launched any")
_SUBJECTS: tuple[tuple[re.Pattern[str], RasTrouble], ...] = (
    (re.compile("Missing communicator data"), "missing"),
    (re.compile("considered dead"), "dead"),
    (re.compile("(Initialization|Asynchronous) error"), "error"),
    (re.compile(r"have different (\w+ |collective )?operation counts"), "behind"),
    (re.compile("have different status"), "status"),
)


class _Member(NamedTuple):
    rank: int | None
    pid: str | None
    host: str | None
    progress: int
    line: Line


@dataclass
class _Problem:
    kind: RasTrouble
    communicator: str | None
    line: Line
    detail: str
    progress: int = 0  # of the ranks that are being listed
    furthest: int = 0
    members: list[_Member] = field(default_factory=list)

    def read(self, text: str, line: Line) -> None:
        if progress := _PROGRESS.search(text):
            self.progress = int(progress[1] or 0)
            self.furthest = max(self.furthest, self.progress)
        rank, process = _RANK.match(text), _PROCESS.search(text)
        if rank or process:
            pid, host = process.groups() if process else (None, None)
            self.members.append(
                _Member(int(rank[1]) if rank else None, pid, host, self.progress, line)
            )

    def result(self) -> RasProblem:
        members = [m for m in self.members if self.kind != "behind" or m.progress < self.furthest]
        line = members[0].line if members else self.line
        return RasProblem(
            kind=self.kind,
            communicator=self.communicator,
            ranks=tuple(each.rank for each in members if each.rank is not None),
            processes=tuple(
                dict.fromkeys(f"process {m.pid} on {m.host}" for m in members if m.pid)
            ),
            hosts=tuple(dict.fromkeys(each.host for each in members if each.host)),
            detail=self.detail,
            line=line.number,
            text=line.text,
        )


@dataclass
class _Report:
    version: str | None
    has_summary: bool = False
    complete: bool = False
    groups: list[tuple[int, int]] = field(default_factory=list)  # communicators, ranks in each
    problems: list[_Problem] = field(default_factory=list)
    communicator: str | None = None
    current: _Problem | None = None

    def read(self, text: str, line: Line) -> None:
        kind = next((kind for pattern, kind in _SUBJECTS if pattern.search(text)), None)
        if heading := _HEADING.match(text):
            self.communicator, self.current = heading[1], None
        elif kind:
            self.current = _Problem(kind, self.communicator, line, text)
            self.problems.append(self.current)
        elif text == "Warnings":
            self.complete, self.current = True, None
        elif group := _GROUP.match(text):
            self.groups.append((int(group[1]), int(group[2])))
        elif self.current:
            self.current.read(text, line)

    def result(self) -> RasReport:
        problems = [problem.result() for problem in self.problems]
        # Silent processes are listed for the job, and again with their ranks.
        ranked = {process for p in problems if p.ranks for process in p.processes}
        return RasReport(
            version=self.version,
            communicators=sum(count for count, _ in self.groups),
            ranks=max((ranks for _, ranks in self.groups), default=None),
            problems=tuple(
                p
                for p in problems
                if p.kind != "missing" or p.communicator or not ranked or set(p.processes) - ranked
            ),
            complete=self.complete,
        )


class RasTextReader:
    """Finds reports among other output."""

    def __init__(self) -> None:
        self._reports: list[_Report] = []
        self._lines = 0

    def feed_block(self, block: Block) -> None:
        running_on = self._reports and (not self._reports[-1].complete or block.mentions(" -- "))
        if not (running_on or block.mentions("Job summary") or block.mentions(" compiled with ")):
            return
        for at in block.others:
            if self._lines < _MAX_LINES:
                text = split_prefix(block.lines[at][:1000])[1]
                self._read(block.first + at, " ".join(text.split()))

    def finish(self) -> tuple[RasReport, ...]:
        return tuple(report.result() for report in self._reports if report.version or report.groups)

    def _read(self, number: int, text: str) -> None:
        last = self._reports[-1] if self._reports else None
        if opening := _OPENING.search(text):
            if opening[1] or last is None or last.has_summary:
                self._reports.append(_Report(opening[1]))
            self._reports[-1].has_summary = not opening[1]
        elif last:
            last.read(text, Line.quoting(number, text))
        self._lines += bool(self._reports)
