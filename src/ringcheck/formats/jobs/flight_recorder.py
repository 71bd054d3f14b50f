"""Reads the dumps of PyTorch's flight recorder, as pickles or as JSON."""

import re
from collections.abc import Callable
from functools import lru_cache
from math import prod
from pathlib import PurePath
from typing import Any

import msgspec
from msgspec import Raw, Struct

from ringcheck.formats.garbage import no_collections
from ringcheck.formats.jobs.calls import make_call
from ringcheck.formats.pickles import load_data
from ringcheck.model.explain.progress import Dump, Standing, Step, Transfer
from ringcheck.model.run.findings import Evidence

_BEFORE = 32  # finished collectives that are kept of each group, to compare them
_AFTER = 256  # and unfinished ones
_PICKLE = re.compile(rb"\x80[\x02-\x05].{0,4000}?(?:pg_config|pg_status|profiling_name)", re.S)
_JSON = re.compile(r'\s*\{\s*".{0,4000}?"(?:pg_config|pg_status|collective_seq_id)"\s*:', re.S)
_RANK = re.compile(r"(\d{1,9})(?:\.[A-Za-z]\w*)*$")
_NAME = re.compile(r"(?:\w+:)?(\w*)(?: \d+(->|<-)(\d{1,9}))?")
_NOT_THE_USERS = re.compile(r"(?:site|dist)-packages/|(?:^|/)torch/|/lib/python\d|^<")

_Lookup = Callable[[int], dict[str, Any]]  # gives all fields of the entry with that index


class _Frame(Struct):
    name: str = ""
    filename: str = ""
    line: int = 0


class _Entry(Struct, gc=False):
    """The fields of all versions that matter here."""

    profiling_name: str = ""
    pg_id: int = 0
    process_group: tuple[str, str] | None = None
    collective_seq_id: int | None = None
    seq_id: int = 0  # before 2.4
    is_p2p: bool = False
    state: str = ""
    retired: bool = False


class _Details(Struct):
    input_sizes: list[list[int]] = []
    input_dtypes: list[str] = []


class _Group(Struct):
    ranks: str | list[int] = "[]"


class _Status(Struct):
    last_completed_collective: int = -1


class _Document(Struct):
    pg_config: dict[str, _Group] = {}
    pg_status: dict[str, _Status] = {}
    comm_lib_version: str = ""
    nccl_version: str = ""
    entries: list[_Entry] = []


class _JsonEntries(Struct):
    entries: list[Raw] = []


def is_pickled_dump(head: bytes) -> bool:
    return _PICKLE.match(head) is not None


def is_json_dump(head: str) -> bool:
    return _JSON.match(head) is not None


@no_collections()
def read_pickled_dump(data: bytes, path: str) -> Dump:
    """Raises ValueError for one that is damaged."""
    raw = load_data(data)
    document = msgspec.convert(raw, _Document, strict=False)
    return _dump(document, raw.get("entries", []).__getitem__, path)


def read_json_dump(text: str, path: str) -> Dump:
    """Raises ValueError for one that is damaged."""
    document = msgspec.json.decode(text, type=_Document, strict=False)
    entries = msgspec.json.decode(text, type=_JsonEntries).entries
    return _dump(document, lambda at: msgspec.json.decode(entries[at]), path)


def _dump(document: _Document, whole_entry: _Lookup, path: str) -> Dump:
    places: dict[int, list[int]] = {}
    for at, entry in enumerate(document.entries):
        places.setdefault(entry.pg_id, []).append(at)
    rank = _RANK.search(PurePath(path).name)
    return Dump(
        rank=int(rank[1]) if rank else None,
        members={
            name: ranks
            for name, group in document.pg_config.items()
            if (ranks := _members(str(group.ranks)))
        },
        standings=[_standing(document, own, whole_entry, path) for own in places.values()],
        version=document.comm_lib_version or document.nccl_version or None,
    )


@lru_cache(maxsize=4096)
def _members(text: str) -> tuple[int, ...]:
    """Shared between dumps, since each lists all ranks of the job."""
    return tuple(map(int, re.findall(r"\d{1,9}", text)))


def _standing(document: _Document, places: list[int], whole: _Lookup, path: str) -> Standing:
    entries = document.entries
    last = entries[places[-1]]
    status = document.pg_status.get(str(last.pg_id))
    # Gloo does not record whether a call succeeded.
    shows_waits = not last.profiling_name.startswith("gloo:")
    done = len(places)
    while shows_waits and done and not _is_finished(entries[places[done - 1]], status):
        done -= 1
    name = last.process_group[0] if last.process_group else str(last.pg_id)
    standing = Standing(name, Evidence(path), str(last.pg_id), shows_waits=shows_waits)
    transfers = []
    for place in range(max(0, done - _BEFORE), min(len(places), done + _AFTER)):
        at = places[place]
        entry, is_open = entries[at], place >= done
        step = _step(entry, whole(at), at)
        if step.call.name:
            standing.steps[_number(entry)] = step
            if is_open and standing.stuck is None:
                standing.stuck = _number(entry)
        elif is_open and (named := _NAME.match(entry.profiling_name)) and named[2]:
            transfers.append(Transfer(named[2] == "->", int(named[3]), step))
    standing.transfers = tuple(transfers)
    standing.entered = _number(last)
    return standing


def _is_finished(entry: _Entry, status: _Status | None) -> bool:
    if entry.state == "completed":
        return True
    # A call that failed is retired too, and then does not count as completed in the status.
    counted = status is None or entry.is_p2p or _number(entry) <= status.last_completed_collective
    return entry.retired and counted


def _number(entry: _Entry) -> int:
    return entry.seq_id if entry.collective_seq_id is None else entry.collective_seq_id


def _step(entry: _Entry, whole: dict[str, Any], turn: int) -> Step:
    details = msgspec.convert(whole, _Details)
    named = _NAME.match(entry.profiling_name)
    elements = prod(details.input_sizes[0][:32]) if len(details.input_sizes) == 1 else None
    dtype = details.input_dtypes[0].lower() if details.input_dtypes else None
    call = make_call(named[1] if named else "", elements, dtype)
    return Step(call, turn, _user_code(whole.get("frames") or []))


def _user_code(raw: object) -> str | None:
    """The innermost frame of the user's own, or else the innermost outside PyTorch."""
    frames = [f for f in msgspec.convert(raw, list[_Frame]) if f.filename.endswith(".py")]
    own = (frame for frame in frames if _is_own(frame.filename))
    outside = (frame for frame in frames if "/torch/" not in frame.filename)
    frame = next(own, None) or next(outside, None)
    return f"{frame.filename}:{frame.line} in {frame.name}" if frame else None


@lru_cache(maxsize=4096)
def _is_own(filename: str) -> bool:
    return not _NOT_THE_USERS.search(filename)
