"""Where each rank stood when a job hung: a table of ranks against calls for each group."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

CallState = Literal[
    "finished",
    "entered",  # nothing records whether it finished
    "waiting",
    "queued",  # behind the call in which it waits
    "here",  # nothing says whether it waits there for others
    "missing",  # it had not come this far
    "unknown",
]


class HangColumn(Struct, frozen=True):
    """A collective, a step of the built-in engine, or a function on a stack."""

    name: str  # of most ranks' call; empty where no record has it
    number: int | None = None  # of the collective in its group


class HangCell(Struct, frozen=True, omit_defaults=True):
    state: CallState
    call: str | None = None  # where it is not the column's


class HangRow(Struct, frozen=True):
    """Ranks that stood alike."""

    ranks: tuple[int, ...]
    cells: tuple[HangCell | None, ...]  # None in another rank's place, where places have no order
    note: str | None = None


class HangGroup(Struct, frozen=True):
    name: str | None  # None for that of all ranks
    columns: tuple[HangColumn, ...]
    rows: tuple[HangRow, ...]


class Hang(Struct, frozen=True, kw_only=True):
    ranks: int  # of the job, or as many as the evidence shows
    held: tuple[int, ...]  # the ranks that were in a call or a step that did not end
    free: tuple[int, ...]  # those known to be in none; of the rest, nothing is known
    groups: tuple[HangGroup, ...]  # those nearest to the cause first
    more_groups: int = 0  # in which ranks were held, and that are not listed


Stand = tuple[tuple[HangCell | None, ...], str | None]  # the cells and the note of one rank


def rows_of(stands: Mapping[int, Stand]) -> tuple[HangRow, ...]:
    """Gives the ranks that stand alike one row."""
    alike: defaultdict[Stand, list[int]] = defaultdict(list)
    for rank in sorted(stands):
        alike[stands[rank]].append(rank)
    return tuple(HangRow(tuple(ranks), *stand) for stand, ranks in alike.items())
