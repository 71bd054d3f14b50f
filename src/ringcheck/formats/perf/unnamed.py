"""Works out the collective of a table that does not name it, as none did before June 2025."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from ringcheck.formats.perf.columns import Layout, count_and_root
from ringcheck.model.bench.benchmarks import Row
from ringcheck.model.bench.collectives import COLLECTIVES, NO_OP, Collective
from ringcheck.model.bench.dtypes import DTYPES

_HYPERCUBE = Collective("hypercube", lambda _ranks: 1.0, splits_output=True)
# Programs whose tables look just like those of another.
_LOOKALIKES = {"alltoall": "alltoallv", "all_reduce": "all_reduce_bias"}
_UNCHECKED_IN_PLACE = ("alltoall", "sendrecv")
_NAMES = {
    name.replace("_", ""): name for name in (*COLLECTIVES, _HYPERCUBE.name, *_LOOKALIKES.values())
}
_NAME = re.compile(
    "|".join("[_-]?".join(letters) for letters in sorted(_NAMES, key=len, reverse=True))
)
_ROUNDING = 0.015  # of both printed bandwidths together


class PrintedRow(NamedTuple):
    row: Row
    text: str
    layout: Layout | None


def names_in(text: str) -> set[str]:
    """The collectives that a command or a file's name mentions."""
    return {_NAMES[re.sub("[_-]", "", found)] for found in _NAME.findall(text.lower())}


def identify(
    largest: PrintedRow, ranks: int | None, hints: Iterable[Collection[str]]
) -> str | None:
    """The one collective that prints such a row. Among several, the first hint that can decides."""
    fitting = {
        collective.name
        for collective in (*COLLECTIVES.values(), _HYPERCUBE)
        if _fits(collective, largest, ranks)
    }
    possible = fitting | {_LOOKALIKES[name] for name in fitting & _LOOKALIKES.keys()}
    choices = (*(possible.intersection(hint) for hint in hints), fitting)
    return next((names.pop() for names in choices if len(names) == 1), None)


def _fits(collective: Collective, printed: PrintedRow, ranks: int | None) -> bool:
    row, (count, root) = printed.row, count_and_root(printed.text, printed.layout)
    if not count or row.dtype not in DTYPES:
        return False
    if (root >= 0) != (collective.from_root or collective.to_root):
        return False
    # The count is that of one rank's block, and the size that of all blocks.
    blocks = round(row.bytes / (count * DTYPES[row.dtype].itemsize))
    if collective.splits_input or collective.splits_output:
        if not blocks or (blocks == 1 and (ranks or 1) > 1):
            return False
        ranks = blocks
    elif blocks != 1:
        return False
    return _fits_columns(collective, printed) and _fits_bandwidths(collective, row, ranks)


def _fits_columns(collective: Collective, printed: PrintedRow) -> bool:
    row, layout, name = printed.row, printed.layout, collective.name
    has_op = row.op not in (None, NO_OP)
    if layout and layout.deviations:  # until 2022, each program had columns of its own
        return has_op == collective.reduces and layout.op_column == (has_op or name == "alltoall")
    if has_op != (collective.reduces or name == "sendrecv") or (
        collective is _HYPERCUBE and row.op
    ):
        return False
    if row.in_place and row.out_of_place and row.out_of_place.wrong is not None:
        return (row.in_place.wrong is None) == (name in _UNCHECKED_IN_PLACE)
    return True


def _fits_bandwidths(collective: Collective, row: Row, ranks: int | None) -> bool:
    cell = next(row.measurements())
    if cell.algbw is None or cell.busbw is None:
        return True
    # Without a number of ranks, any factor from that of one rank to that of very many will do.
    low, high = (collective.bus_factor(ranks or count) * cell.algbw for count in (1, 1 << 20))
    slack = _ROUNDING + 1e-3 * cell.algbw
    return low - slack <= cell.busbw <= high + slack
