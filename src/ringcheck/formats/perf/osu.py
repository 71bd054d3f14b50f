"""Reads the tables of the OSU micro-benchmarks."""

import re

from ringcheck.formats.numbers import figure
from ringcheck.formats.perf.plain import PlainTableReader, snake_case
from ringcheck.model.bench.benchmarks import Measurement, Row
from ringcheck.model.bench.collectives import match_collective
from ringcheck.model.explain.lines import Line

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


class OsuReader(PlainTableReader):
    """A table has no footer, so only a damaged row shows that one was cut short."""

    signs = ("OSU ", "Datatype: MPI_")

    def __init__(self, path: str = "") -> None:
        super().__init__(path)
        self._dtype: str | None = None

    def _take(self, text: str, line: Line) -> bool:
        if title := _TITLE.match(text):
            self._columns, self._dtype = [], None
            if title[1] not in _WITHOUT_TABLE:
                self._begin(line, "osu", _name(title[1]))
        elif not self._drafts:
            return False
        elif datatype := _DATATYPE.search(text):
            self._dtype = _DTYPES.get(datatype[1], datatype[1].lower())
            self._size = -1
        elif ("(us)" in text or "/s" in text) and (columns := _columns(text)):
            self._open_table(columns, "", line)
        elif "DATA VALIDATION ERROR" in text:
            self._drafts[-1].mismatch = line
        else:
            return False
        return True

    def _take_row(self, words: list[str], line: Line) -> None:
        if self._columns[0] == "Operation" and words[0].startswith("shmem_"):
            self._read_row(words[1:], line, op=words[0])
        elif _CELL.fullmatch(words[0]):
            self._read_row(words, line)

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
        self._add_row(Row(int(size), self._dtype, op, 0, cell, None), line)


def _columns(header: str) -> list[str]:
    text = header.lstrip("# ").replace("Bi-Bandwidth", "Bandwidth")
    names = _COLUMN.findall(text)
    return names if not _COLUMN.sub("", text).strip() else []


def _is_cut(cell: str) -> bool:
    """Figures have two decimals at least."""
    return re.fullmatch(r"\d+(\.\d?)?", cell) is not None


def _name(title: str) -> str:
    """`all_reduce` for `Allreduce Latency`; `put_bandwidth` for `Put Bandwidth`."""
    name = _TITLE_NOISE.sub("", title)
    collective = match_collective(name)
    return collective.name if collective else snake_case(name)
