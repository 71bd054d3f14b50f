"""Fills a step's buffers in host memory, and finds where they differ from what they should hold."""

import ctypes
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from ringcheck.model.check.calls import TYPES
from ringcheck.model.check.messages import Damage
from ringcheck.programs.layout import GUARD, Data, Span
from ringcheck.programs.values import Array, Row, show

_CHUNK_BYTES = 64 << 10  # stays in the cache
_INVERTED = bytes(range(255, -1, -1))

_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = (ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t)


def fill(base: int, span: Span, repeat: int) -> None:
    start, is_inverted = base + span.offset, span.role in ("output", "barrier")
    if isinstance(span.content, int):
        ctypes.memset(start, span.content ^ 0xFF if is_inverted else span.content, span.size)
        return
    period = _one_period(span.content, repeat).low
    chunk = _repeated(period.translate(_INVERTED) if is_inverted else period, span.size)
    for at, size in _chunks(span.size, len(chunk)):
        ctypes.memmove(start + at, chunk, size)


def is_intact(base: int, span: Span, repeat: int) -> bool:
    row, start = _one_period(span.content, repeat), base + span.offset
    if row.high is not None:
        return not any(wrong.any() for _, _, wrong in _compare(base, span, row))
    if span.size <= len(row.low):
        return not _memcmp(start, row.low, span.size)
    chunk = _repeated(row.low, span.size)
    return not any(_memcmp(start + at, chunk, size) for at, size in _chunks(span.size, len(chunk)))


def examine(base: int, span: Span, repeat: int, *, step: int, call: int, rank: int) -> Damage:
    """Describes a span that is not intact."""
    assert span.role != "consumed"
    row, itemsize = _one_period(span.content, repeat), _itemsize(span)
    period = np.frombuffer(row.low, f"u{itemsize}")
    first, last, count, unwritten, sample = 0, 0, 0, span.role == "output", b""
    for start, got, wrong in _compare(base, span, row):
        if (places := np.flatnonzero(wrong)).size:
            if not count:
                first, sample = start + int(places[0]), got[places[0]].tobytes()
            last, count = start + int(places[-1]), count + places.size
            unwritten = unwritten and bool((got[places] == ~period[places % period.size]).all())
    data = span.content if isinstance(span.content, Data) else None
    dtype, at = data.call.dtype if data else "uint8", first % period.size * itemsize
    bounds = (show(dtype, bound[at : at + itemsize]) for bound in row if bound)
    return Damage(
        step=step,
        call=call,
        rank=rank,
        role=span.role,
        length=span.size // itemsize,
        first=first,
        last=last,
        wrong=count,
        peer=span.peer,
        column=(data.start + repeat + first) % period.size if data else 0,
        got=show(dtype, sample),
        expected=" to ".join(dict.fromkeys(bounds)),
        unwritten=unwritten,
    )


def _compare(base: int, span: Span, row: Row) -> Iterator[tuple[int, Array, Array]]:
    """Yields the first index, the elements and which of them are wrong, a chunk at a time."""
    itemsize = _itemsize(span)
    low, high = (
        np.frombuffer(_repeated(bound, span.size), f"u{itemsize}")
        for bound in (row.low, row.high or row.low)
    )
    for at, size in _chunks(span.size, low.nbytes):
        got = np.frombuffer(ctypes.string_at(base + span.offset + at, size), low.dtype)
        # Floats of one sign sort like their bits.
        yield at // itemsize, got, (got < low[: got.size]) | (got > high[: got.size])


@lru_cache(maxsize=256)  # a span is compared soon after it was filled
def _one_period(content: Data | int, repeat: int) -> Row:
    return (
        content.one_period(repeat) if isinstance(content, Data) else Row(bytes([content]) * GUARD)
    )


def _itemsize(span: Span) -> int:
    return TYPES[span.content.call.dtype].size if isinstance(span.content, Data) else 1


def _repeated(period: bytes, size: int) -> bytes:
    return period * (min(size, _CHUNK_BYTES) // len(period) + 1)


def _chunks(size: int, chunk: int) -> list[tuple[int, int]]:
    if size <= chunk:
        return [(0, size)]
    return [(at, min(chunk, size - at)) for at in range(0, size, chunk)]
