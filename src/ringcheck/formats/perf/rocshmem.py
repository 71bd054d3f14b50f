"""Reads the tables of rocSHMEM's functional tests. Each start of the program is a benchmark."""

import re
from collections import Counter
from pathlib import PurePath

from ringcheck.formats.numbers import figure
from ringcheck.formats.perf.plain import (
    GB_PER_GIB,
    PlainTableReader,
    is_count,
    is_figure,
    snake_case,
)
from ringcheck.model.bench.benchmarks import Measurement, Row, Timing
from ringcheck.model.explain.invocations import Invocation
from ringcheck.model.explain.lines import Line
from ringcheck.model.units import format_size

_N = r"\d{1,20}"
_TITLE = re.compile(
    rf"Creating Test: (?P<title>.{{1,80}}?)"
    rf"(?: B=(?P<backend>\w+) PE=(?P<ranks>{_N}) W=(?P<w>{_N}) Z=(?P<z>{_N}))? ###"
)
# The name that the test driver gives a log, and prints before the test.
_LOG_NAME = re.compile(rf"_n(?P<ranks>{_N})_w(?P<w>{_N})_z(?P<z>{_N})(?:_(?P<bytes>{_N})B)?")
_COLUMNS = {
    "Volume (B)": "volume",
    "Msg Size (B)": "size",
    "Size (B)": "size",
    "# of timed Msgs": "messages",
    "Latency (us)": "time",
    "Latency AVG (us)": "time",
    "Bandwidth (GB/s)": "bandwidth",
    "Msg Rate (Msg/s)": "rate",
    "Avg Message rate (Messages/s)": "rate",
}
_COUNTS = ("volume", "size", "messages")
_COLUMN = re.compile("|".join(map(re.escape, _COLUMNS)))
_HEADER = re.compile(rf"(?:(?:{_COLUMN.pattern}) ?){{2,}}(?:Type: (?P<type>.{{1,80}}))?$")
_SIZE_ABOVE = re.compile(rf"Message Size ({_N}) #####")  # until 2025, each row had a header
_MISMATCH = re.compile(r"[Dd]ata validation error|(?:Fetched|_SIGNAL_\w+) Value \d+, Expected")
_KERNEL_ERROR = re.compile(r"(?:^|: )error = [1-9]\d*$")
_WITHOUT_TABLE = re.compile(r"Init|Infra|Empty|Split|^Host_|Bitcode|Fence")


class RocshmemReader(PlainTableReader):
    """A table has no footer. The size in the name of the driver's log tells where it must end."""

    signs = ("Creating Test:", "Msg Rate (Msg/s)", "Latency AVG (us)")

    def __init__(self, path: str = "") -> None:
        super().__init__(path)
        self._named = _LOG_NAME.search(PurePath(path).name)
        self._is_running = self._may_lack_table = False
        self._max_bytes: int | None = None
        self._size_above: int | None = None
        # A test prints a table for each type or operation, and most versions do not say which.
        self._tables: Counter[str | None] = Counter()
        self._series: tuple[str | None, str | None] = None, None
        self._sizes: dict[tuple[str | None, str | None], list[int]] = {}

    def finish(self) -> list[Invocation]:
        self._end_test()
        return super().finish()

    def _take(self, text: str, line: Line) -> bool:
        if "Creating Test:" in text and (title := _TITLE.search(text)):
            self._end_test()
            self._begin_test(title.groupdict(), line)
        elif "_z" in text and (named := _LOG_NAME.search(text)):
            self._named = named
        elif "Message Size" in text and (above := _SIZE_ABOVE.search(text)):
            self._size_above = int(above[1])
        elif "(us)" in text and (header := _HEADER.search(text)):
            return self._take_header(header, line)
        elif self._is_running and _MISMATCH.search(text):
            self._drafts[-1].mismatch = self._drafts[-1].mismatch or line
        elif self._is_running and _KERNEL_ERROR.search(text):
            self._drafts[-1].fail("its kernel failed", line)
        else:
            return False
        return True

    def _begin_test(self, said: dict[str, str | None], line: Line) -> None:
        """The work-groups and threads are part of the name, since they decide the speed."""
        named = self._named.groupdict() if self._named else {}
        said = named | {key: value for key, value in said.items() if value}
        shape = said.get("w") and f"w{said['w']} z{said['z']}"
        parts = (re.sub(r"(?i) test$", "", said.get("title") or ""), said.get("backend"), shape)
        name = snake_case(" ".join(filter(None, parts))) if said.get("title") else None
        draft = self._begin(line, "rocshmem", name)
        draft.rank_count = int(said.get("ranks") or 0) or None
        self._may_lack_table = bool(_WITHOUT_TABLE.search(said.get("title") or ""))
        self._max_bytes = int(said.get("bytes") or 0) or None
        self._is_running, self._named = True, None
        self._tables, self._sizes = Counter(), {}

    def _take_header(self, header: re.Match[str], line: Line) -> bool:
        columns = [_COLUMNS[name] for name in _COLUMN.findall(header[0])]
        is_own = "rate" in columns if "size" in columns else self._size_above is not None
        if not is_own:
            return False
        if not self._is_running:
            self._begin_test({}, line)
        if "size" in columns or not self._tables or (self._size_above or 0) <= self._size:
            dtype = header["type"] and snake_case(header["type"])
            self._tables[dtype] += 1
            self._series = dtype, str(self._tables[dtype]) if self._tables[dtype] > 1 else None
            self._sizes[self._series] = []
        self._open_table(columns, header.string[: header.start()], line)
        return True

    def _take_row(self, words: list[str], line: Line) -> None:
        cells = dict(zip(self._columns, words, strict=False))
        size = cells.get("size", str(self._size_above))
        if (
            len(words) != len(self._columns)
            or not is_count(size)
            or not all(
                is_count(cell) if name in _COUNTS else is_figure(cell, 2)
                for name, cell in cells.items()
            )
        ):
            self._reject(words, line)
            return
        if not self._drafts[-1].rows and "messages" in cells:
            self._drafts[-1].timing = Timing(iters=int(cells["messages"]))
        printed = figure(cells.get("bandwidth"))
        bandwidth = None if printed is None else printed * GB_PER_GIB
        cell = Measurement(figure(cells.get("time")), bandwidth, bandwidth, None)
        self._add_row(Row(int(size), *self._series, 0, cell, None), line)
        self._sizes[self._series].append(int(size))
        self._size_above = None

    def _end_test(self) -> None:
        if not self._is_running:
            return
        draft, tables = self._drafts[-1], list(self._sizes.values())
        if self._may_lack_table and not (tables or draft.mismatch or draft.failure):
            self._drafts.pop()  # nothing shows whether such a test ran
        elif draft.rows and (why := self._cut_off(tables)):
            draft.gap = why, Line(draft.last_line)
        self._is_running, self._columns, self._size_above = False, [], None

    def _cut_off(self, tables: list[list[int]]) -> str | None:
        first, last = tables[0], tables[-1]
        if not last or self._size_above is not None:
            return "its last header has no row"
        # Atomic operations and barriers have one size, whatever was asked for.
        planned = max(first[-1], self._max_bytes or 0) if len(first) > 1 else 0
        if 2 * last[-1] <= planned:
            return f"the table ends at {format_size(last[-1])}, before {format_size(planned)}"
        return None
