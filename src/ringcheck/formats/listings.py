"""What the readers of lists of tests share."""

from typing import TypeVar

import msgspec

_T = TypeVar("_T")


class ListingError(Exception):
    """A suite's tests cannot be found out."""


def decode_listing(data: bytes, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(data.decode(errors="replace"), type=kind)
    except msgspec.DecodeError as error:
        raise ListingError(f"its list of tests cannot be read: {error}") from None
