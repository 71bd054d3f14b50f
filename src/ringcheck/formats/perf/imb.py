"""Reads the tables of the Intel MPI Benchmarks. Each table is a benchmark."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

from msgspec.structs import replace

from ringcheck.formats.numbers import figure
from ringcheck.formats.perf.draft import Draft
from ringcheck.formats.perf.names import dtype_of
from ringcheck.formats.perf.plain import (
    BARRIER_BYTES,
    PlainTableReader,
    is_count,
    is_figure,
    snake_case,
)
from ringcheck.model.bench.benchmarks import Measurement, Row
from ringcheck.model.bench.collectives import match_collective
from ringcheck.model.explain.invocations import Invocation
from ringcheck.model.explain.lines import Line
from ringcheck.model.units import format_size

_N = r"\d{1,20}"
_TIMES = ("t_avg[usec]", "t[usec]", "t_pure[usec]")
_COUNTS = ("Group", "bytes", "repetitions", "Msg/sec")
_GAVE_UP = {
    "out-of-mem.;": "it needed more memory than -mem allows",
    "time-out.;": "it needed more time than -time allows",
    "int-overflow;": "its count does not fit an int",
    "int-overflow.;": "its count does not fit an int",
}
_FIRST_WITH_DECIMAL_MB = 2017


@dataclass
class _Run:
    """One start of a program, from its banner to its footer."""

    start: Line
    first_draft: int
    gb_per_mb: float = 1e-3
    max_bytes: int | None = None  # unknown where the user listed the sizes
    sizes_double: bool = True
    has_footer: bool = True
    dtypes: dict[bool, str] = field(default_factory=dict)  # by whether a benchmark reduces


class ImbReader(PlainTableReader):
    signs = ("MPI Benchmark", "#repetitions", "Benchmarking ", "entering MPI_Finalize")

    def __init__(self, path: str = "") -> None:
        super().__init__(path)
        self._run: _Run | None = None
        self._run_count = 0
        # What is said of the next table. Other programs say "Benchmarking" too, so it must wait.
        self._title: tuple[str, Line] | None = None
        self._ranks: int | None = None
        self._wrong_sizes: set[int] = set()

    def finish(self) -> list[Invocation]:
        self._end_run(finalized=False)
        found = super().finish()
        ranks = {draft.rank_count for draft in self._drafts} - {None}
        if self._run_count > 1 and ranks == {1}:  # as under the launcher of another MPI
            return [replace(each, separate_job=True) for each in found]
        return found

    def _take(self, text: str, line: Line) -> bool:
        for word, pattern, handler in _LINES:
            if word in text and (match := pattern.search(text)):
                handler(self, match, line)
                return True
        return False

    def _banner(self, match: re.Match[str], line: Line) -> None:
        self._end_run(finalized=False)
        self._run, self._run_count = _Run(line, len(self._drafts)), self._run_count + 1
        if int(match[1]) < _FIRST_WITH_DECIMAL_MB:
            self._run.gb_per_mb = 2**20 / 1e9
        self._run.has_footer = "MT part" not in match.string
        self._run.sizes_double = "P2P part" not in match.string

    def _maximum(self, match: re.Match[str], _line: Line) -> None:
        if self._run:
            self._run.max_bytes = int(match[1])

    def _datatype(self, match: re.Match[str], _line: Line) -> None:
        if self._run and match[2] != "BYTE":
            self._run.dtypes[bool(match[1])] = dtype_of(match[2].lower())

    def _benchmarking(self, match: re.Match[str], line: Line) -> None:
        self._title, self._ranks = (match[1], line), None

    def _processes(self, match: re.Match[str], _line: Line) -> None:
        self._ranks = int(match[1])

    def _mode(self, match: re.Match[str], _line: Line) -> None:
        self._title = self._title and (f"{self._title[0]} {match[1]}", self._title[1])

    def _header(self, match: re.Match[str], line: Line) -> None:
        self._end_table()
        title, start = self._title or (None, line)
        self._run = self._run or _Run(start, len(self._drafts))
        draft = self._begin(start, "imb", title and _name(title), self._run.has_footer)
        draft.rank_count, self._title, self._ranks = self._ranks, None, None
        columns = [word.lstrip("#") for word in match[0].split()]
        self._open_table(columns, match.string[: match.start()], line)

    def _mismatch(self, match: re.Match[str], line: Line) -> None:
        """The column of defects may well say 0.00 after this."""
        if self._run and self._drafts:
            self._wrong_sizes.add(int(match[1]))
            self._drafts[-1].mismatch = self._drafts[-1].mismatch or line

    def _unsuccessful(self, _match: re.Match[str], line: Line) -> None:
        if self._drafts:
            self._drafts[-1].mismatch = self._drafts[-1].mismatch or line

    def _unknown_name(self, match: re.Match[str], line: Line) -> None:
        """It goes on without that benchmark, or with all the others, and exits with 0."""
        if self._run:
            self._begin(line, "imb", None).fail(f"it has no benchmark named {match[1]}", line)

    def _footer(self, _match: re.Match[str], _line: Line) -> None:
        self._end_run(finalized=True)

    def _take_row(self, words: list[str], line: Line) -> None:
        assert self._run
        draft, cells = self._drafts[-1], dict(zip(self._columns, words, strict=False))
        if why := next((_GAVE_UP[word] for word in words[1:3] if word in _GAVE_UP), None):
            draft.gap = draft.gap or (f"it left a size out, since {why}", line)
        elif (
            len(words) == len(self._columns)
            and all(
                is_count(cell) or is_figure(cell, 2) if name in _COUNTS else is_figure(cell, 2)
                for name, cell in cells.items()
            )
            and is_count(cells.get("bytes", "0"))
        ):
            self._add_row(self._row(cells, self._run, draft.collective or ""), line)
        else:
            self._reject(words, line)

    def _row(self, cells: dict[str, str], run: _Run, name: str) -> Row:
        size = int(cells.get("bytes", BARRIER_BYTES))
        time = next((figure(cells[name]) for name in _TIMES if name in cells), None)
        rate = figure(cells.get("Mbytes/sec"))
        busbw = None if rate is None else rate * run.gb_per_mb
        algbw = size / time / 1e3 if time and busbw is None and "bytes" in cells else busbw
        if time is None and busbw:  # Uniband and Biband print only rates
            time = size / busbw / 1e3
        wrong = int(figure(cells["defects"]) != 0) if "defects" in cells else None
        wrong = 1 if size in self._wrong_sizes else wrong
        reduces = "reduce" in name or "accumulate" in name
        dtype = run.dtypes.get(reduces) if "bytes" in cells else None
        cell = Measurement(time, algbw, busbw, wrong)
        return Row(size, dtype, "sum" if reduces else None, 0, cell, None)

    def _end_table(self) -> None:
        """Holds the table's sizes against those that the run announced."""
        run, self._columns, self._wrong_sizes = self._run, [], set()
        if run and run.max_bytes and len(self._drafts) > run.first_draft:
            draft = self._drafts[-1]
            draft.gap = draft.gap or _lost_sizes(draft, run.max_bytes, run.sizes_double)

    def _end_run(self, *, finalized: bool) -> None:
        self._end_table()
        run, title, self._run, self._title = self._run, self._title, None, None
        if run is None:
            return
        if title and not finalized:
            self._begin(title[1], "imb", _name(title[0])).rank_count = self._ranks
        elif len(self._drafts) == run.first_draft:
            self._begin(run.start, "imb", None)
        own = self._drafts[run.first_draft :]
        for draft in own:
            draft.concluded = finalized or draft is not own[-1]


def _lost_sizes(draft: Draft, max_bytes: int, double: bool) -> tuple[str, Line] | None:
    sizes = sorted({row.bytes for row in draft.rows} - {0})
    if len(sizes) < 2:  # barriers and atomic operations have one size
        return None
    steps = pairwise([*sizes, 2 * max_bytes] if double else [])
    lost = next((2 * size for size, following in steps if following > 2 * size), None)
    lost = lost or (max_bytes if sizes[-1] < max_bytes else None)
    return (f"the row of {format_size(lost)} is missing", Line(draft.last_line)) if lost else None


def _name(title: str) -> str:
    """`all_reduce` for `Allreduce`; `multi_pingpong` for `Multi-PingPong`."""
    collective = match_collective("broadcast" if title == "Bcast" else title)
    return collective.name if collective else snake_case(title)


_Handler = Callable[[ImbReader, re.Match[str], Line], None]

# A word that the line must hold, which is quick to test; its pattern; what it means.
_LINES: tuple[tuple[str, re.Pattern[str], _Handler], ...] = tuple(
    (word, re.compile(pattern), handler)
    for word, pattern, handler in (
        ("MPI Benchmark", rf"MPI Benchmarks?(?: Suite)? V?({_N}).* part\b", ImbReader._banner),
        ("Maximum", rf"Maximum message length in bytes: ({_N})", ImbReader._maximum),
        ("MPI_Datatype", r"MPI_Datatype (for reductions )?: MPI_(\w+)", ImbReader._datatype),
        ("Benchmarking", r"Benchmarking ([\w-]{1,60})(?: \([\d x]+\))?$", ImbReader._benchmarking),
        ("processes =", rf"processes = ({_N})", ImbReader._processes),
        ("groups of", rf"groups of ({_N}) processes each", ImbReader._processes),
        ("MODE:", r"MODE: ((?:NON-)?AGGREGATE)", ImbReader._mode),
        ("repetitions", r"(?:Group )?(?:#?bytes )?#?repetitions (?:t[_[]|Mb).*", ImbReader._header),
        (",sample #", rf"\bError .*,size = ({_N}),sample #", ImbReader._mismatch),
        ("!!!", r"Benchmark unsuccessful|BENCHMARKS? FAILED", ImbReader._unsuccessful),
        ("Invalid", r"Invalid benchmark name (\S{1,60})", ImbReader._unknown_name),
        ("MPI_Finalize", "All processes entering MPI_Finalize", ImbReader._footer),
    )
)
