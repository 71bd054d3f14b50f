"""The columns of an nccl-tests or rccl-tests table, in every version, and its rows."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache

from ringcheck.formats.numbers import figure
from ringcheck.formats.perf.names import dtype_of
from ringcheck.model.bench.benchmarks import Measurement, Row

_DTYPE = r"(?:u?int|float|bfloat|bf|fp|f)\d\w*|int|char|half|float|double"
_CELL = r"(?:-?\d{1,20}(?:\.\d*)?(?:e[+-]?\d{1,3})?(?![\d.]|-\d)|-?nan\b|-?inf\b)\*?|N/A"
_START = rf"(\d{{1,20}})\s+\d{{1,20}}\s+({_DTYPE})\b"

ROW_START = re.compile(rf"(?<![\w.]){_START}")
CELLS = re.compile(rf"\s*(?:{_CELL})(?:\s+(?:{_CELL}))*")
_ROW = re.compile(rf"{_START}(?:\s+(?!nan\b|inf\b)([a-z]\w*))?((?:\s+(?:{_CELL}))*)")

_TIMES = ("time", "cputime")
_CHECKS = ("wrong", "error", "res")
_LEADING = {"size", "bytes", "count", "N", "type", "redop", "op"}
_TRAILING = ("timestamp", "algo", "proto", "nchannels")
_USUAL = ("time", "algbw", "busbw", "wrong")
_PER_ITERATION = ("i_min", "i_max", "i_p99", "i_cv%")


@dataclass(frozen=True)
class Layout:
    """Where each figure stands among the cells that follow a row's type and operation."""

    width: int
    halves: tuple[tuple[int, int | None], ...]  # of each placement: the time's cell, the check's
    in_place_only: bool = False
    cpu_time: bool = False
    milliseconds: bool = False
    deviations: bool = False  # the check is the largest error, which only the footer can judge
    op_column: bool = True


@lru_cache(maxsize=64)
def layout_of(names: tuple[str, ...], in_place_only: bool = False) -> Layout | None:
    """The layout under a header with these column names."""
    cells = [name.lstrip("#") for name in names if name not in _LEADING and name != "#"]
    cells = cells[: next((at for at, name in enumerate(cells) if name in _TRAILING), None)]
    starts = [at for at, name in enumerate(cells) if name in _TIMES]
    if not 1 <= len(starts) <= 2 or any(
        cells[at + 1 : at + 3] != ["algbw", "busbw"] for at in starts
    ):
        return None
    halves = tuple(
        (start, next((at for at in range(start, end) if cells[at] in _CHECKS), None))
        for start, end in zip(starts, [*starts[1:], len(cells)], strict=True)
    )
    return Layout(
        width=len(cells),
        halves=halves,
        in_place_only=in_place_only and len(halves) == 1,
        cpu_time="cputime" in cells,
        milliseconds="res" in cells,
        deviations="wrong" not in cells,
        op_column="redop" in names or "op" in names,
    )


# For rows whose header is lost, by their number of cells.
_GUESSES = {
    len(root) + 2 * len(half): layout_of((*root, *half, *half))
    for root in ((), ("root",))
    for half in (_USUAL, _USUAL + _PER_ITERATION)
}


def parse_row(text: str, layout: Layout | None) -> Row | None:
    """The row that `text` starts with, as cycle 0, if all its cells are there."""
    match = _ROW.match(text)
    if not match:
        return None
    cells = match[4].split()
    layout = layout or _GUESSES.get(len(cells))
    if layout is None or len(cells) != layout.width:
        return None
    first, *second = (_measurement(cells, layout, *half) for half in layout.halves)
    size, dtype, op = int(match[1]), dtype_of(match[2]), match[3]
    if layout.in_place_only:
        return Row(size, dtype, op, 0, None, first)
    return Row(size, dtype, op, 0, first, second[0] if second else None)


def count_and_root(text: str, layout: Layout | None) -> tuple[int, int]:
    """Of a row that `parse_row` has read. The root is -1 where there is none."""
    match = _ROW.match(text)
    assert match
    cells = match[4].split()
    layout = layout or _GUESSES[len(cells)]
    has_root = layout and layout.halves[0][0] > 0 and cells[0].isdigit()
    return int(text.split()[1]), int(cells[0]) if has_root else -1


def known_part(text: str) -> str:
    """The start of a row, without what another program glued to it."""
    match = _ROW.match(text)
    return text if not match or not text[match.end() :].strip() else match[0]


def _measurement(cells: list[str], layout: Layout, start: int, check: int | None) -> Measurement:
    time, algbw, busbw = map(figure, cells[start : start + 3])
    if time is not None and layout.milliseconds:
        time = round(time * 1e3, 3)
    wrong = None if check is None else _wrong(cells[check], layout.deviations)
    return Measurement(time, algbw, busbw, wrong)


def _wrong(cell: str, deviation: bool) -> int | None:
    if cell == "N/A":
        return None
    # Old rccl-tests stars an error that is too large. How many elements had it is not printed.
    if cell.endswith("*") or not math.isfinite(value := float(cell)):
        return 1
    return 0 if deviation else int(min(abs(value), 2**62))
