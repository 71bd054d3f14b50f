"""Reads the tables of NVSHMEM's perftest: boxed until 3.0, plain since, or as `&&&& PERF` lines."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from ringcheck.formats.numbers import figure
from ringcheck.formats.perf.draft import Draft
from ringcheck.formats.perf.names import dtype_of
from ringcheck.formats.perf.plain import (
    BARRIER_BYTES,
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
_OPTIONS = re.compile(
    rf"min_size: {_N}, max_size: ({_N}), step_factor: ({_N}), iterations: ({_N}), "
    rf"warmup iterations: ({_N}), number of ctas: .*"
)
_PE = re.compile(rf"mype: ({_N}) mype_node: {_N} device name: (.*?) bus id:")
_PLAIN_HEADER = re.compile(r"size\(B\) (?:count )?(?:type |scope ).*")
_BOXED_HEADER = re.compile(r"(?:size \([Bb]ytes\)|threads per block) (\w+ (?:us|GB\S*|MMPS))$")
_PERF_LINE = re.compile(
    rf"&&&& PERF (\w+?)___(.+?)___size__({_N})___\w+ (\S+) [+-](us|GB\S*|MMPS)$"
)
_MAY_BE_TITLE = re.compile(r"(?:^|#)\s*[A-Za-z]\w*$|[A-Za-z]\s*\|$")
_TYPE_AND_OP = re.compile(r"(\d+-bit|[a-z]\w*)(?:-(\w+))?")
_SCOPES = {"t": "thread", "w": "warp", "g": "warpgroup", "b": "block"}
_LABELS = ("type", "redop", "scope")
_MEASURES_BANDWIDTH = re.compile(r"(?i)_bw\b|_bw_|^bandwidth$")
_IS_BARRIER = re.compile(r"barrier|sync")
_HAS_OWN_SIZES = re.compile(r"barrier|sync|malloc|Stream_Latency|shmem_(?:at|sig)_.*lat")
_SPLITS_ON_DEVICE = re.compile(r"(?:alltoall|fcollect)_device|device_reducescatter")
# These print tables for threads, warps and blocks, in that order, and 32 bits before 64.
_ENDS_WITH_BLOCKS = re.compile(
    r"(?:alltoall|bcast|fcollect|(?:barrier|sync)(?:_all)?)_device|device_reduction|"
    r"shmem_(?:put|get|g)_latency"
)


class _Table(NamedTuple):
    job: str
    scope: str | None
    dtype: str | None
    op: str | None


@dataclass
class _Launch:
    """Each PE prints the options and its device, and those lines may come after the tables."""

    options: re.Match[str] | None = None
    start: Line = field(default_factory=lambda: Line(None))  # of the options
    announcements: int = 0
    devices: dict[int, str] = field(default_factory=dict)  # by PE
    drafts: list[Draft] = field(default_factory=list)
    last: _Table | None = None
    last_size: int = 0


class NvshmemReader(PlainTableReader):
    """The tables of one name and scope are a benchmark. The announced options tell their end."""

    signs = ("number of ctas", "mype_node:", "size(B)", "| size (", "| threads per", "&&&& PERF")

    def __init__(self, path: str = "") -> None:
        super().__init__(path)
        self._launch = _Launch()
        self._above = ""  # the last line that may be a title, which has no mark of its own
        self._title = ""  # of the open table
        self._unit = ""
        self._empty_table: Line | None = None

    def finish(self) -> list[Invocation]:
        self._end_launch()
        return super().finish()

    def _take(self, text: str, line: Line) -> bool:
        if "number of ctas" in text and (options := _OPTIONS.search(text)):
            self._take_options(options, line)
        elif "mype_node" in text and (pe := _PE.search(text)):
            self._take_pe(int(pe[1]), pe[2])
        elif "size(B)" in text and (header := _PLAIN_HEADER.search(text)):
            self._take_plain_header(header, line)
        elif text.endswith(("us", "GB", "sec", "MMPS")) and self._take_other_form(text, line):
            pass
        elif "&&&& PERF" in text and self._launch.drafts:
            self._drafts[-1].cannot_read(line)
        else:
            if _MAY_BE_TITLE.search(line.text or ""):
                self._above = text
            return False
        return True

    def _take_options(self, options: re.Match[str], line: Line) -> None:
        launch = self._launch
        if launch.drafts and (launch.options is None or launch.options[0] != options[0]):
            self._end_launch()
        self._launch.options, self._launch.start = options, line
        self._launch.announcements += 1

    def _take_pe(self, pe: int, device: str) -> None:
        launch = self._launch
        if pe in launch.devices and launch.drafts:
            later = max(launch.announcements - len(launch.devices), 0)
            launch.announcements -= later
            self._end_launch()
            self._launch = _Launch(launch.options if later else None, launch.start, later)
        self._launch.devices[pe] = device

    def _take_plain_header(self, header: re.Match[str], line: Line) -> None:
        columns = header[0].replace(" (", "(").split()
        self._title = self._above.rpartition(" ")[2].lstrip("#")
        first_figure = next((name for name in columns[1:] if "(" in name), "")
        self._unit = first_figure.partition("(")[2].rstrip(")")
        if first_figure == "latency(us)" and _MEASURES_BANDWIDTH.search(self._title):
            # 3.1 heads its bandwidths like that too. It had no column of counts yet.
            self._unit = "us" if "count" in columns else "GiB"
        self._open(columns, header, line)

    def _take_other_form(self, text: str, line: Line) -> bool:
        if perf := _PERF_LINE.search(text):
            is_old = self._launch.devices and not self._launch.options
            unit = "GiB" if perf[5].startswith("GB") and is_old else perf[5]
            self._add(perf[1], perf[2], int(perf[3]), unit, {"value": perf[4]}, line)
        elif (header := _BOXED_HEADER.search(text)) and (line.text or "").endswith("|"):
            lead = len(text[: header.start()].split())
            self._title = " ".join(self._above.split()[lead:])
            self._unit = re.sub(r"GB.*", "GiB", header[1].split()[1])
            self._open(["size(B)", "value"], header, line)
        else:
            return False
        return True

    def _open(self, columns: list[str], header: re.Match[str], line: Line) -> None:
        self._open_table(columns, header.string[: header.start()], line)
        self._empty_table, self._above = line, ""
        if not self._launch.drafts:  # so that a first row which is damaged has its benchmark
            self._launch.drafts.append(self._begin(line, "nvshmem", None))

    def _take_row(self, words: list[str], line: Line) -> None:
        names = [name for name in self._columns[1:] if name not in (*_LABELS, "count")]
        first_label = 2 if "count" in self._columns else 1
        labels, figures = words[first_label : -len(names)], words[-len(names) :]
        if not (
            names
            and len(words) >= first_label + len(names)
            and all(map(is_count, words[:first_label]))
            and bool(labels) == any(name in _LABELS for name in self._columns)
            and all(is_figure(cell, 3 if at else 6) for at, cell in enumerate(figures))
        ):
            if is_count(words[0]) and re.search(r"\d\.\d{3}", line.text or ""):
                self._cannot_read(words, line)
            else:
                self._reject(words, line)
            return
        job, _, boxed_labels = self._title.partition(" ")
        cells = dict(zip(["value", *names[1:]], figures, strict=True))
        self._add(job, boxed_labels or " ".join(labels), int(words[0]), self._unit, cells, line)

    def _add(
        self, job: str, labels: str, size: int, unit: str, cells: dict[str, str], line: Line
    ) -> None:
        self._empty_table = None
        if unit == "MMPS":  # the table of bandwidths before it says the same
            return
        launch, table = self._launch, _table(job, labels)
        name = snake_case(f"{table.job} {table.scope or ''}") or None
        if launch.drafts and not launch.drafts[-1].rows:
            launch.drafts[-1].collective = name
        elif not launch.drafts or launch.drafts[-1].collective != name:
            launch.drafts.append(self._begin(line, "nvshmem", name))
        launch.last, launch.last_size = table, size
        if _IS_BARRIER.match(job):  # its size is a number of threads
            size, cell = BARRIER_BYTES, Measurement(figure(cells["value"]), None, None, None)
        else:
            cell = _measurement(job, size, unit, cells)
        self._add_row(Row(size, table.dtype, table.op, 0, cell, None), line)

    def _end_launch(self) -> None:
        launch, self._launch = self._launch, _Launch()
        if launch.drafts and (why := self._cut_off(launch)):
            launch.drafts[-1].gap = why, self._empty_table or Line(launch.drafts[-1].last_line)
        for draft in launch.drafts:
            draft.rank_count = _rank_count(launch, draft)
            draft.devices = tuple(dict.fromkeys(launch.devices.values()))
            if launch.options:
                iters, warmup = map(int, launch.options.group(3, 4))
                draft.timing = Timing(iters=iters, warmup_iters=warmup)
        silent_pes = launch.devices and launch.announcements > len(launch.devices)
        if launch.announcements and (silent_pes or not launch.drafts):
            self._begin(launch.start, "nvshmem", None)  # it never came to its first table
        self._columns, self._empty_table = [], None

    def _cut_off(self, launch: _Launch) -> str | None:
        """A table is printed when it is complete, so only a launch's last can be cut."""
        if not launch.last:
            return None
        if self._empty_table:
            return "its last header has no row"
        return launch.options and _before_its_end(launch.last, launch.last_size, launch.options)


def _before_its_end(table: _Table, size: int, options: re.Match[str]) -> str | None:
    """Why a launch with these options cannot have ended with this table and size."""
    is_partial = table.scope not in (None, "block")  # these stop at a smaller size
    has_all_scopes = _ENDS_WITH_BLOCKS.fullmatch(table.job) and "all_scopes" in options[0]
    if has_all_scopes and (is_partial or table.dtype == "32-bit"):
        return "its later tables are missing"
    # 3.2, which has no such option, lists the size of one PE's part.
    lists_parts = "use_graph" not in options[0] and _SPLITS_ON_DEVICE.fullmatch(table.job)
    if is_partial or lists_parts or _HAS_OWN_SIZES.match(table.job) or table.op == "maxloc":
        return None
    largest, step = map(int, options.group(1, 2))
    steps_short = 2 if table.op and "device" in table.job else 1  # these leave out the last size
    if size * step**steps_short <= largest:
        return f"the table ends at {format_size(size)}, before {format_size(largest)}"
    return None


def _table(job: str, labels: str) -> _Table:
    """`labels` are such as `32-bit-warp`, `int32 sum t`, `Thread` and `with _on_stream`."""
    words = [word for word in re.split(r"[ -]", labels.lower()) if word not in ("none", "(null)")]
    scope = words.pop() if words and words[-1] in (*_SCOPES, *_SCOPES.values()) else None
    scope = scope and _SCOPES.get(scope, scope)
    typed = _TYPE_AND_OP.fullmatch("-".join(words))
    if typed and not typed[1].startswith("with"):
        return _Table(job, scope, dtype_of(typed[1]), typed[2])
    return _Table(" ".join([job, *words]), scope, None, None)


def _measurement(job: str, size: int, unit: str, cells: dict[str, str]) -> Measurement:
    value = figure(cells["value"])
    if unit.startswith("G"):
        rate = value and value * (GB_PER_GIB if unit == "GiB" else 1)
        return Measurement(size / rate / 1e3 if rate else None, rate, rate, None)
    # Where it knows no bus factor, it prints bandwidths of 1.
    is_collective = not job.lower().startswith(("shmem_", "latency", "stream_", "malloc"))
    busbw = figure(cells.get("busbw(GB/s)")) if is_collective else None
    return Measurement(value, size / value / 1e3 if value else None, busbw, None)


def _rank_count(launch: _Launch, draft: Draft) -> int | None:
    """A log may hold only some PEs' lines, so it takes a bus bandwidth of 0 to show a lone PE."""
    if len(launch.devices) == max(launch.devices, default=0) + 1 > 1:
        return len(launch.devices)
    cells = [cell for row in draft.rows for cell in row.measurements()]
    is_alone = any(cell.busbw == 0 and (cell.algbw or 0) > 0.01 for cell in cells)
    return 1 if is_alone else None
