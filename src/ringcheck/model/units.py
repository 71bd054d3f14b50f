"""Sizes, durations and counts as people write them."""

import re
from collections.abc import Iterable
from fractions import Fraction
from itertools import groupby

from ringcheck.model.errors import UsageError

_PREFIXES = ("", "K", "M", "G", "T")
_MAX_BYTES = 1 << 50  # nccl-tests would read a size past 64 bits as another
_SIZE = re.compile(r"(\d{1,20}(?:\.(\d{1,20}))?) ?(?:([KMGT])I?)?B?", re.ASCII)


def parse_size(text: str) -> int:
    """Reads `4096`, `4k`, `1GB` or `1.5 GiB`. Every prefix is binary, as in nccl-tests."""
    match = _SIZE.fullmatch(" ".join(text.upper().split()))
    if not match:
        raise UsageError(f"{text!r} is not a size; write it like 4096, 64K or 1GiB")
    number, decimals, prefix = match.groups()
    if not prefix and decimals not in (None, "0"):  # `1.000` may mean a thousand
        raise UsageError(f"{text!r} is not a whole number of bytes; write it like 4096 or 1.5K")
    size = int(Fraction(number) * (1 << 10 * _PREFIXES.index(prefix or "")))
    if size > _MAX_BYTES:
        raise UsageError(f"{text!r} is larger than the limit of {format_size(_MAX_BYTES)}")
    return size


def format_size(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, len(_PREFIXES) - 1)
    if power == 0:
        return f"{size} B"
    return f"{size / (1 << 10 * power):.4g} {_PREFIXES[power]}iB"


def format_seconds(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s"


def format_busbw(busbw: float) -> str:
    """Two decimals would show a slow network, or a small size, as 0.00."""
    return f"{busbw:.3g}" if 0 < busbw < 1 else f"{busbw:,.2f}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """`1 rank`, `2 ranks`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def first_few(names: Iterable[str], limit: int = 4, separator: str = ", ") -> str:
    """`a, b, c, d and 2 more`."""
    listed = list(names)
    more = f" and {len(listed) - limit:,} more" if listed[limit:] else ""
    return separator.join(listed[:limit]) + more


def name_ranks(ranks: Iterable[int]) -> str:
    """`rank 1`, `ranks 0-3, 7`."""
    distinct = set(ranks)
    return f"{'rank' if len(distinct) == 1 else 'ranks'} {format_spans(distinct)}"


def format_spans(numbers: Iterable[int]) -> str:
    """`0-3, 7`."""
    ordered = sorted(set(numbers))
    runs = [
        [number for _, number in run]
        for _, run in groupby(enumerate(ordered), key=lambda pair: pair[1] - pair[0])
    ]
    spans = (str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)
    return ", ".join(spans)
