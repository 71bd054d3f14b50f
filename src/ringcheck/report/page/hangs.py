"""The picture of a hang: ranks against calls, and a tile for each rank of a large job."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise

from ringcheck.model.run.findings import Finding
from ringcheck.model.run.hangs import CallState, Hang, HangGroup, HangRow
from ringcheck.model.units import counted, name_ranks

CELL_WORDS: dict[CallState, str] = {
    "finished": "finished",
    "entered": "entered",
    "waiting": "waits",
    "queued": "queued",
    "here": "here",
    "missing": "not entered",
    "unknown": "no record",
}
# The most telling first, since a tile that stands for several ranks shows one kind.
TILE_WORDS = {"suspect": "at fault", "held": "held up", "free": "not held up", "unseen": "unknown"}

_MAX_SINGLE = 8  # ranks that each get a row
_MAX_ROWS, _MAX_LABEL = 12, 22
_MAX_TILES, _TILES_IN_A_LINE = 2048, 32


@dataclass(frozen=True)
class Lane:
    row: HangRow
    ranks: list[int]
    is_suspect: bool

    @property
    def label(self) -> str:
        named = name_ranks(self.ranks)
        return named if len(named) <= _MAX_LABEL else named[:_MAX_LABEL].rpartition(",")[0] + ", …"


@dataclass(frozen=True)
class Table:
    group: HangGroup
    ranks: int
    lanes: list[Lane]
    left_out: int  # ranks
    column_classes: list[str]


@dataclass(frozen=True)
class Picture:
    hang: Hang
    tables: list[Table]
    tiles: dict[int, list[tuple[str, str]]]  # by the first rank of a line: kinds and titles
    counts: dict[str, int]  # of ranks, by kind of tile
    ranks_per_tile: int


def picture(finding: Finding) -> Picture:
    hang = finding.hang
    assert hang
    # A finding against every rank sets none apart.
    suspects = set(finding.ranks) if len(finding.ranks) < hang.ranks else set()
    tables = [_table(group, suspects) for group in hang.groups]
    kinds = dict.fromkeys(hang.free, "free") | dict.fromkeys(hang.held, "held")
    kinds |= dict.fromkeys(suspects, "suspect")
    counts = Counter(kinds.values()) + Counter(unseen=hang.ranks - len(kinds))
    per_tile = -(-hang.ranks // _MAX_TILES) or 1
    is_all_shown = any(table.ranks == hang.ranks <= _MAX_SINGLE for table in tables)
    return Picture(
        hang,
        tables,
        {} if is_all_shown else _tiles(hang.ranks, kinds, per_tile),
        {kind: counts[kind] for kind in TILE_WORDS if counts[kind]},
        per_tile,
    )


def _table(group: HangGroup, suspects: Collection[int]) -> Table:
    ranks = sum(len(row.ranks) for row in group.rows)
    if ranks <= _MAX_SINGLE:
        lanes = [Lane(row, [rank], rank in suspects) for row in group.rows for rank in row.ranks]
        lanes.sort(key=lambda lane: lane.ranks)
    else:
        lanes = [
            Lane(row, own, is_suspect)
            for row in group.rows
            for is_suspect in (True, False)
            if (own := [rank for rank in row.ranks if (rank in suspects) == is_suspect])
        ]
        lanes.sort(key=lambda lane: (not lane.is_suspect, -len(lane.ranks)))
    left_out = sum(len(lane.ranks) for lane in lanes[_MAX_ROWS:])
    return Table(group, ranks, lanes[:_MAX_ROWS], left_out, list(_column_classes(group)))


def _column_classes(group: HangGroup) -> Iterator[str]:
    """A narrow page drops `context`, in which nobody stands. A `gap` follows omitted numbers."""
    numbers = [None, *(column.number for column in group.columns)]
    for at, (before, number) in enumerate(pairwise(numbers)):
        cells = (cell for row in group.rows for cell in row.cells[at : at + 1] if cell)
        is_telling = any(cell.call or cell.state in ("waiting", "here") for cell in cells)
        is_context = not is_telling and at < len(group.columns) - 1
        is_gap = bool(before and number and number > before + 1)
        yield " ".join(["context"] * is_context + ["gap"] * is_gap)


def _tiles(ranks: int, kinds: dict[int, str], per_tile: int) -> dict[int, list[tuple[str, str]]]:
    of_tiles: dict[int, set[str]] = {}
    for rank, kind in kinds.items():
        of_tiles.setdefault(rank // per_tile, set()).add(kind)
    lines: dict[int, list[tuple[str, str]]] = {}
    for tile, first in enumerate(range(0, ranks, per_tile)):
        kind = next((each for each in TILE_WORDS if each in of_tiles.get(tile, ())), "unseen")
        who = f"{counted(per_tile, 'rank')} from {first}" if per_tile > 1 else f"rank {first}"
        lines.setdefault(first - tile % _TILES_IN_A_LINE * per_tile, []).append((kind, who))
    return lines
