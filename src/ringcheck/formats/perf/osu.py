"""Reads the tables of the OSU micro-benchmarks."""

import re

from ringcheck.formats.numbers import figure
from ringcheck.formats.perf.announcements import tells_of_death
from ringcheck.formats.perf.draft import Draft, require_within_limits
from ringcheck.formats.prefixes import split_prefix
from ringcheck.model.bench.benchmarks import Measurement, Row
from ringcheck.model.bench.collectives import match_collective
from ringcheck.model.explain.invocations import Invocation
from ringcheck.model.explain.lines import Block, Line

_TITLE = re.compile(r"^[#\s]*OSU (?:MPI|OpenSHMEM|UPC\S*|NCCL|RCCL)(?:-\w+)?[ _](.{1,80}?) Test\b")
_TITLE_NOISE = re.compile(r"(?i) personalized exchange|(?<=\w) latency$|-(?:CUDA|ROCM|OPENACC)\b")
_DATATYPE = re.compile(r"Datatype: MPI_(\w+)")
_COLUMN = re.compile(
    r"(?:Transmit )?Size|Iterations|Validation|Messages/s|Operation|Million ops/s|"
    r"[A-Za-z][\w. ]*? ?\((?:us|%|MB/s)\)|MB/s"
)
_CELL = re.compile(r"-?\d{1,20}(?:\.\d+)?|-?nan|inf|Pass|Fail")
_TIME = re.compile(r"(?:(?:Avg )?Latency|Overall) ?\(us\)")
_WITHOUT_TABLE = ("Hello World", "Init")
_DTYPES = {"CHAR": "int8", "INT": "int32", "FLOAT": "float"}


class OsuReader:
    """A table has no footer, so only a damaged row shows that one was cut short."""

    def __init__(self) -> None:
        self._drafts: list[Draft] = []
        self._columns: list[str] = []
        self._dtype: str | None = None
        self._rows = 0
        self._size = -1  # of the row before
        self._unended: int | None = None  # the last line, if the file may be cut within it

    def feed_block(self, block: Block) -> None:
        if not self._drafts and not block.mentions("OSU "):
            return
        if not block.text.endswith("\n"):
            self._unended = block.first + len(block.lines) - 1
        for at in block.others:
            self._read(block.first + at, split_prefix(block.lines[at][:1000])[1])

    def finish(self) -> list[Invocation]:
        return [draft.invocation() for draft in self._drafts]

    def _read(self, number: int, text: str) -> None:
        words = text.split()
        if title := _TITLE.match(" ".join(words)):
            self._begin(title[1], Line.quoting(number, text))
        elif not (self._drafts and words):
            return
        elif datatype := _DATATYPE.search(text):
            self._dtype = _DTYPES.get(datatype[1], datatype[1].lower())
            self._size = -1
        elif ("(us)" in text or "/s" in text) and (columns := _columns(words)):
            self._columns = columns
        elif "DATA VALIDATION ERROR" in text:
            self._drafts[-1].out_of_bounds = True, Line.quoting(number, text)
        elif tells_of_death(text):
            self._drafts[-1].fail("a rank died, or was ended", Line.quoting(number, text))
        elif "busbw" in text:  # the rows that follow are those of nccl-tests
            self._columns = []
        elif self._columns[:1] == ["Operation"] and words[0].startswith("shmem_"):
            self._read_row(words[1:], Line.quoting(number, text), op=words[0])
        elif self._columns and _CELL.fullmatch(words[0]):
            self._read_row(words, Line.quoting(number, text))
        require_within_limits(self._rows, len(self._drafts))

    def _begin(self, title: str, start: Line) -> None:
        self._columns, self._dtype, self._size = [], None, -1
        if title not in _WITHOUT_TABLE:
            self._drafts.append(Draft(start, "osu", _name(title), has_footer=False))
            self._drafts[-1].last_line = start.number

    def _read_row(self, words: list[str], line: Line, op: str | None = None) -> None:
        columns = self._columns[1:] if op else self._columns
        if not all(map(_CELL.fullmatch, words)):
            if len(words) == len(columns) and not words[-1].isalpha():
                self._cannot_read(words, line)
            return  # otherwise another program's line that begins with a number
        cells = dict(zip(columns, words, strict=False))
        figures = [cell for name, cell in cells.items() if "(us)" in name or "/s" in name]
        size = cells.get("Size", "0")
        if len(words) != len(columns) or not size.isdigit() or any(map(_is_cut, figures)):
            self._cannot_read(words, line)
            return
        time = next((figure(cell) for name, cell in cells.items() if _TIME.fullmatch(name)), None)
        rate = figure(cells.get("Bandwidth (MB/s)", cells.get("MB/s")))
        if rate is None and (messages := figure(cells.get("Messages/s"))):
            rate = int(size) * messages / 1e6
        bandwidth = None if rate is None else rate / 1e3
        algbw = int(size) / time / 1e3 if time and bandwidth is None else bandwidth
        wrong = {"Pass": 0, "Fail": 1}.get(cells.get("Validation", ""))
        cell = Measurement(time, algbw, bandwidth, wrong)
        row = Row(int(size), self._dtype, op, 0, cell, None)
        self._drafts[-1].add_row(row, line.number, line.text)
        self._rows, self._size = self._rows + 1, row.bytes

    def _cannot_read(self, words: list[str], line: Line) -> None:
        """Sizes grow, so a whole line that begins with a smaller number is another program's."""
        foreign = bool(words) and words[0].isdigit() and int(words[0]) <= self._size
        if not foreign or line.number == self._unended:
            self._drafts[-1].cannot_read(line)


def _columns(words: list[str]) -> list[str]:
    text = " ".join(words).lstrip("# ").replace("Bi-Bandwidth", "Bandwidth")
    names = _COLUMN.findall(text)
    return names if not _COLUMN.sub("", text).strip() else []


def _is_cut(cell: str) -> bool:
    """Figures have two decimals at least."""
    return re.fullmatch(r"\d+(\.\d?)?", cell) is not None


def _name(title: str) -> str:
    """`all_reduce` for `Allreduce Latency`; `put_bandwidth` for `Put Bandwidth`."""
    name = _TITLE_NOISE.sub("", title)
    collective = match_collective(name)
    return collective.name if collective else "_".join(re.findall(r"[a-z0-9]+", name.lower()))
