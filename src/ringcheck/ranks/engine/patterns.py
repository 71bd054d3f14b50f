"""The data that ranks send, and what they must receive.

Data is a random tile, repeated. The tile's length is a prime, so a block that lands in the wrong
place cannot line up with it, and a buffer of any size needs one tile of memory. Reductions use
whole numbers so small that every order of operations gives the exact result. Floats are such
numbers times a power of two, which makes fractions of them and keeps them exact.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ringcheck.model.bench.dtypes import DTYPES
from ringcheck.programs.values import home_of_type

Array = NDArray[Any]

PERIOD = 65521

_COMMON = 1 << 32  # the seed of what all ranks draw alike; no rank has this number


@dataclass(frozen=True, eq=False)
class Pattern:
    """Elements as unsigned bit patterns. Two periods are kept, so any window is a slice."""

    bits: Array
    bounds: tuple[Array, Array] | None = None  # of a result that may be rounded

    def window(self, start: int, count: int) -> Array:
        """Up to one period, from `start` on."""
        return self.bits[_window(start, count)]

    def differs(self, got: Array, start: int) -> Array:
        """Which elements are wrong. Each row of `got` is a window from `start` on."""
        window = _window(start, got.shape[-1])
        if self.bounds is None:
            return np.asarray(got != self.bits[window])
        # Positive floats sort like their bits, and NaNs and negative ones come after them.
        low, high = self.bounds
        return np.asarray((got < low[window]) | (got > high[window]))


def numpy_type(dtype: str) -> np.dtype[np.generic]:
    name = DTYPES[dtype].numpy_name
    scalar: type[np.generic] = getattr(home_of_type(name), name)
    return np.dtype(scalar)


@functools.lru_cache(maxsize=2)
def payload(dtype: str) -> Pattern:
    """What ranks send where nothing is reduced: any bits must arrive unchanged."""
    return Pattern(_as_tile(_random(_COMMON).astype(f"u{DTYPES[dtype].itemsize}")))


@functools.lru_cache(maxsize=16)
def share(dtype: str, op: str, rank: int, ranks: int) -> Pattern:
    """What a rank puts into a reduction."""
    reduction = _Reduction(dtype, op, ranks)
    return Pattern(reduction.encode(reduction.share(rank)))


@functools.lru_cache(maxsize=2)
def reduced(dtype: str, op: str, ranks: int) -> Pattern:
    return _Reduction(dtype, op, ranks).result()


def can_tell(dtype: str, op: str, ranks: int) -> bool:
    """Returns whether zeros are mostly wrong. An average of many small numbers rounds to 0."""
    if op != "avg" or DTYPES[dtype].itemsize > 2:
        return True
    right = reduced(dtype, op, ranks)
    return bool(right.differs(np.zeros(PERIOD, right.bits.dtype), 0).mean() > 0.5)


class _Reduction:
    """Ranks take turns along the tile, where a type is too small for all of them to count."""

    def __init__(self, dtype: str, op: str, ranks: int) -> None:
        self._type = numpy_type(dtype)
        self._op = op
        self._ranks = ranks
        self._is_float = self._type.kind not in "iu"
        self._is_unsigned = self._type.kind == "u"
        # The largest magnitude up to which the type holds every whole number.
        if self._is_float:
            self._limit = 2 ** min(int(self._float_limits().nmant) + 1, 40)
        else:
            self._limit = min(int(np.iinfo(self._type.name).max), 2**62)
        self._contributors = min(ranks, self._limit // 2)
        if op == "avg" and self._is_float:  # few enough that a lost share outweighs the rounding
            self._contributors = min(ranks, max(1, math.isqrt(self._limit) // 2 - 2))
        # Floats reach up to about 4. The shares of an average are such that it is near 1.
        reach = 1 << (ranks - 1).bit_length() if op == "avg" else 4
        self._scale = min(reach / self._limit, 1.0)
        self._common = _draws(_COMMON)
        self._signs = 1 if self._is_unsigned else 1 - 2 * (self._common >> 60 & 1)

    def _float_limits(self) -> Any:
        return home_of_type(self._type.name).finfo(self._type)

    def share(self, rank: int) -> Array:
        turn = (np.arange(PERIOD) + rank) % self._ranks
        make: dict[str, Callable[[Array, Array], Array]] = {
            "sum": self._addend,
            "avg": self._large_addend,
            "prod": self._factor,
            "min": self._near_minimum,
            "max": lambda turn, draws: -self._near_minimum(turn, draws),
        }
        whole = make[self._op](turn, _draws(rank))
        if not self._is_float:
            return whole
        scaled = whole * self._scale
        return np.where(turn == 0, scaled, whole) if self._op == "prod" else scaled

    def result(self) -> Pattern:
        combine = {"prod": np.multiply, "min": np.minimum, "max": np.maximum}.get(self._op, np.add)
        total = functools.reduce(combine, map(self.share, range(self._ranks)))
        if self._op != "avg":
            return Pattern(self.encode(total))
        if not self._is_float:
            return Pattern(self.encode(total // self._ranks))
        mean = total / self._ranks
        error = self._rounding_error(mean)
        low, high = self.encode(np.maximum(mean - error, 0)), self.encode(mean + error)
        return Pattern(self.encode(mean), (low, high))

    def encode(self, values: Array) -> Array:
        if self._is_float:
            values = values.astype(np.float64)
        typed = values.astype(self._type)
        if self._is_unsigned and self._op in ("min", "max"):
            # Centred on the top bit, so that a signed comparison gives itself away.
            typed += self._type.type(1 << 8 * self._type.itemsize - 1)
        return _as_tile(typed.view(f"u{self._type.itemsize}"))

    def _addend(self, turn: Array, draws: Array) -> Array:
        most = self._limit // self._contributors
        return np.where(turn < self._contributors, (1 + draws % most) * self._signs, 0)

    def _large_addend(self, turn: Array, draws: Array) -> Array:
        """Positive and large, so that it still shows after the division."""
        most = self._limit // self._contributors
        return np.where(turn < self._contributors, most - draws % (most // 2 + 1), 0)

    def _factor(self, turn: Array, draws: Array) -> Array:
        doublers = min(self._ranks - 1, (self._limit.bit_length() - 1) // 2)
        lead = (2 + draws % ((self._limit >> doublers) - 1)) * self._signs
        return np.where(turn == 0, lead, np.where(turn <= doublers, 2, 1))

    def _near_minimum(self, turn: Array, draws: Array) -> Array:
        """The rank whose turn it is holds the minimum, and no other does."""
        reach = self._limit // 2 if self._is_unsigned else self._limit
        minimum = self._common % reach - reach // 2
        return np.asarray(minimum + np.where(turn == 0, 0, 1 + draws % (reach // 2)))

    def _rounding_error(self, mean: Array) -> Array:
        """NCCL multiplies each share by a rounded 1/ranks, and rounds each product and sum."""
        scale = float(np.array(1 / self._ranks).astype(self._type))
        relative = abs(scale * self._ranks - 1) + 1.2 * self._contributors / self._limit
        underflow = self._contributors * float(self._float_limits().smallest_subnormal) / 2
        return np.asarray(mean * relative + underflow)


def _random(seed: int) -> Array:
    """NumPy promises this raw stream for all its versions, so hosts cannot disagree."""
    return np.random.PCG64(seed).random_raw(PERIOD)


def _draws(seed: int) -> Array:
    return (_random(seed) >> np.uint64(1)).astype(np.int64)


def _as_tile(period: Array) -> Array:
    return np.concatenate((period, period))


def _window(start: int, count: int) -> slice:
    start %= PERIOD
    return slice(start, start + min(count, PERIOD))
