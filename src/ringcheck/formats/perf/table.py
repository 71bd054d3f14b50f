"""Reads the output of nccl-tests and rccl-tests, from a live process or from a file."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from ringcheck.formats.perf.announcements import OPENING_WORDS, Handler, recognise
from ringcheck.formats.perf.columns import CELLS, ROW_START, known_part, parse_row
from ringcheck.formats.perf.draft import require_within_limits
from ringcheck.formats.perf.jobs import Job, Jobs, Stage
from ringcheck.formats.perf.unnamed import PrintedRow
from ringcheck.formats.prefixes import split_pieces
from ringcheck.formats.stream import clean
from ringcheck.model.bench.benchmarks import Row
from ringcheck.model.explain.invocations import Invocation
from ringcheck.model.explain.lines import INFO_MARK, Block, Line, places_of

_MAX_CHARACTERS = 2000  # of a line that are looked at
_MAX_REMEMBERED = 20_000
_TYPE_WORDS = ("float", "half", "double", "int", "char", "bf", "fp", "f8")
_ROW_WORDS = (" float ", " half ", " double ", " bfloat", " int", " uint", " f8e", " fp8_e", "\t")
_ORIGIN = re.compile(r":\d+:\d+ (?:\[-?\d+\] (?:.* )?NCCL (?:INFO|WARN)|.*NCCL (?:TRACE|CALL)) ")
_STAMP = re.compile(r"\[[^\]]*\d\d:\d\d[^\]]*\] ?$")
# Rows are cut after the root or the check, which nearly always read like this.
_GLUED = re.compile(r"(?<=\s)(-1|N/A|0(?!\.)|[\d.]*(?:e[+-]\d\d)?)\S*$")
# Where a rank's buffer ended within a debug line, the table's next piece follows on that line.
_INTRUDER = re.compile(
    r"#\s+(?:Out of bounds|Avg bus|Rank\s|size\s+count|nThread|Collective test)"
    rf"|(?<! ) +(?:{ROW_START.pattern}|(?<=  )\d[\d.]* +\d+\.\d\d +\d+\.\d\d +(?:\d|N/A))"
)
_ROW_OPENING = re.compile(r"\s*\d[\d\s]*[a-z]*")
_FULL_AVERAGE = re.compile(r":\s*[0.]*[1-9]\.?(?:\d\.?){5}|\d\s+$|OK|FAILED")


@dataclass
class _CutRow:
    """The pieces of a row that other output came between."""

    job: Job
    source: str | None
    number: int
    lead: str  # a prefix that is not a known one; later pieces will have it too
    pieces: list[str]  # only their cells
    exact: str  # all that came, which is right wherever the cuts fell, if nothing else came

    def parse(self) -> tuple[Row, str] | None:
        # Blanks between the pieces are lost where a page has collapsed them.
        for text in (self.exact, "".join(self.pieces), " ".join(self.pieces)):
            if row := parse_row(text, self.job.layout):
                return row, text
        return None


class TableReader:
    """Takes lines in order. Prefixes, debug lines and other programs' output may be among them."""

    def __init__(self, path: str = "") -> None:
        self._jobs = Jobs(path)
        self._number = 0
        self._row_count = 0
        self._completed: list[Row] = []
        self._cut: dict[Job, _CutRow] = {}
        self._opening = ""  # of a row that was cut before its type
        self._hosts: set[str] = set()
        self._bare_heads: set[str] = set()
        self._unended: str | None = None

    def feed(self, line: str | bytes) -> list[Row]:
        """Takes one line, and returns the rows that it completed."""
        text = line.decode(errors="replace") if isinstance(line, bytes) else line
        self._completed = []
        self._read(self._number + 1, clean(text).rstrip("\r\n"))
        return self._completed

    def feed_block(self, block: Block) -> None:
        self._completed = []
        openers = {at for word in OPENING_WORDS + _ROW_WORDS for at in block.others_with(word)}
        # The head of a debug line has many blanks where the line cut a row.
        glued = {
            head
            for head in block.info_heads
            if ("  " in head or "\t" in head or head.count(" ") > 3)
            and head not in self._bare_heads
        }
        if not (self._jobs.open or openers or glued):
            return
        lines, heads = block.lines, block.heads
        invaded = set(places_of(_with_intruder(block.distinct_messages), block.messages))
        passed = 0
        for at in [*sorted({*block.others, *places_of(glued, heads), *invaded}), len(lines)]:
            # Between the pieces of a row, any debug line may hold a short one.
            for between in range(passed, at) if self._cut else ():
                if heads[between] not in self._bare_heads:
                    self._read(block.first + between, lines[between])
            passed = at + 1
            if at in invaded:
                self._read(block.first + at, lines[at])
            elif at == len(lines) or heads[at] in self._bare_heads:
                continue
            elif self._jobs.open or at in openers or heads[at] in glued:
                self._read(block.first + at, lines[at])
        self._unended = None if block.text.endswith("\n") else lines[-1]

    def finish(self) -> list[Invocation]:
        """Each invocation that the lines showed, with its verdict. Call it once."""
        for job in list(self._cut):
            self._settle(job)
        last = self._jobs.newest
        if last and self._unended and last.draft.average:
            line = last.draft.average[1]
            if line.number == self._number and not _FULL_AVERAGE.search(self._unended):
                last.draft.gap = "the file ends in the middle of the footer", line
        return self._jobs.finish()

    def _read(self, number: int, line: str) -> None:
        self._number = number
        head, mark, message = line[:_MAX_CHARACTERS].partition(INFO_MARK)
        if _with_intruder([message]) and (intruder := _INTRUDER.search(message)):
            self._read(number, head + mark)
            self._read(number, message[intruder.start() :])
            return
        *interrupted, (source, text) = split_pieces(head + mark + message)
        for piece in interrupted:
            self._read_piece(*piece, ended=False)
        self._read_piece(source, text, ended=True, head=None if interrupted else head)

    def _read_piece(
        self, source: str | None, text: str, ended: bool, head: str | None = None
    ) -> None:
        """`head` is given where the piece is all of its line."""
        if not (self._cut or self._opening or text.strip("# ")):
            return
        text = text.replace("\t", " ").replace("|", " ")
        origin = _ORIGIN.search(text) if "NCCL " in text else None
        if origin:
            text, ended = self._before_host(text[: origin.start()]), False
            if head is not None and not text.strip():
                self._remember_bare(head)
            if not text.strip() or self._is_piece_of_host(text):
                return
        elif INFO_MARK in text:  # the end of a torn line
            return
        text, self._opening = self._opening + text, ""
        if (start := _row_start(text)) is not None:
            self._begin_row(source, text, start, ended)
        elif not ended and not self._cut and _ROW_OPENING.fullmatch(text):
            self._opening = text[:100]
        elif known := recognise(text):
            self._announce(*known, source, Line.quoting(self._number, text))
        elif job := self._jobs.current(source):
            self._continue_row(job, source, text, ended)

    def _announce(
        self, handler: Handler, match: re.Match[str], source: str | None, line: Line
    ) -> None:
        handler(self._jobs, match, source, line)
        if "host" in match.re.groupindex and len(self._hosts) < _MAX_REMEMBERED:
            self._hosts.add(match["host"])
        for job in [job for job in self._cut if job.stage > Stage.ROWS]:
            self._settle(job)
        require_within_limits(self._row_count, self._jobs.count)

    def _remember_bare(self, head: str) -> None:
        if len(self._bare_heads) > _MAX_REMEMBERED:
            self._bare_heads.clear()
        self._bare_heads.add(head[:_MAX_CHARACTERS])

    def _is_piece_of_host(self, text: str) -> bool:
        """A debug line that was torn within its origin leaves that. Cells have blanks in front."""
        return " " not in text and any(text in host for host in self._hosts)

    def _before_host(self, text: str) -> str:
        """What stood on a line before the debug message that cut it, given all up to its pid."""
        last_word = text[text.rfind(" ") + 1 :]
        for start in range(min(len(last_word), 24)):
            if last_word[start:] in self._hosts:
                return _STAMP.sub("", text[: len(text) - len(last_word) + start])
        before = text[: len(text) - len(last_word)]
        if _STAMP.search(before) or not before.strip():
            return _STAMP.sub("", before)
        glued = _GLUED.search(text)
        return before + (glued[1] if glued else "")

    def _begin_row(self, source: str | None, text: str, start: int, ended: bool) -> None:
        if ended and not self._jobs.open and not parse_row(text[start:], None):
            return  # prose that happens to name two numbers and a type
        job = self._jobs.for_row(source, Line(self._number))
        self._settle(job)
        row = text[start:]
        self._cut[job] = _CutRow(
            job, source, self._number, text[:start].strip(), [known_part(row)], row
        )
        if ended:
            self._complete(job)

    def _continue_row(self, job: Job, source: str | None, text: str, ended: bool) -> None:
        cut = self._cut.get(job)
        if cut is None:
            if job.stage in (Stage.HEADER, Stage.ROWS) and _is_damaged_row(text):
                job.draft.cannot_read(Line.quoting(self._number, text))
            return
        if source and cut.source and source != cut.source:
            return
        if cut.lead:
            lead = re.sub(r"\d+", r"\\d+", re.escape(cut.lead))
            text = re.sub(rf"^\s*{lead}", "", text)
        cut.exact = (cut.exact + text)[:_MAX_CHARACTERS]
        if cells := CELLS.match(text):
            rest = text[cells.end() :]
            if len(cut.pieces) < 100 and (not rest.strip() or len(cells[0].split()) >= 4):
                cut.pieces.append(cells[0])
        if ended:
            self._complete(job)

    def _complete(self, job: Job) -> bool:
        cut = self._cut[job]
        if parsed := cut.parse():
            del self._cut[job]
            self._completed.append(job.draft.add_row(parsed[0], cut.number, parsed[1]))
            if job.draft.largest is None or parsed[0].bytes > job.draft.largest.row.bytes:
                job.draft.largest = PrintedRow(*parsed, job.layout)
            self._row_count += 1
            require_within_limits(self._row_count, self._jobs.count)
        return parsed is not None

    def _settle(self, job: Job) -> None:
        """Ends a cut row, since no more of it can come."""
        if job in self._cut and not self._complete(job):
            cut = self._cut.pop(job)
            job.draft.cannot_read(Line.quoting(cut.number, "".join(cut.pieces)))


def _with_intruder(messages: Iterable[str]) -> set[str]:
    return {
        message
        for message in messages
        if ("   " in message or "# " in message) and _INTRUDER.search(message, 0, _MAX_CHARACTERS)
    }


@lru_cache(maxsize=4096)
def _row_start(text: str) -> int | None:
    match = ROW_START.search(text) if any(word in text for word in _TYPE_WORDS) else None
    return match.start() if match else None


def _is_damaged_row(text: str) -> bool:
    """Whether a line ends as rows do, though it does not begin like one."""
    words = text.split()
    return len(words) >= 8 and "." in words[-2] and bool(CELLS.fullmatch(" ".join(words[-8:])))
