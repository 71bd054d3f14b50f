"""The data that ranks send, and what they must receive.

A table has a row for each rank. In a reduction, each column holds whole numbers times one power of
two, so few and so small that every partial result is a normal number of the type. The result is
then exact in any order. Only an average of floats is rounded, and that has bounds.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringcheck.model.check.calls import TYPES
from ringcheck.model.check.program import MAX_PERIOD, Values

Array = NDArray[Any]

_SCALARS = (2, 3, 1)  # of a pre-multiplied sum, which ranks take in turn
_SMALL = 100
_TRUE = 4  # the largest value that stands for true
_COMBINE: dict[str, np.ufunc] = {
    **dict.fromkeys(("sum", "avg", "premul_sum"), np.add),
    **dict.fromkeys(("max", "maxloc"), np.maximum),
    **dict.fromkeys(("min", "minloc"), np.minimum),
    "prod": np.multiply,
    "band": np.bitwise_and,
    "bor": np.bitwise_or,
    "bxor": np.bitwise_xor,
    "land": np.logical_and,
    "lor": np.logical_or,
    "lxor": np.logical_xor,
}


class Table(NamedTuple):
    dtype: str
    op: str | None  # None where data is only moved
    values: Values
    ranks: int
    seed: int


class Row(NamedTuple):
    """`MAX_PERIOD` elements. With `high`, any bit pattern from `low` up to it is right."""

    low: bytes
    high: bytes | None = None


@functools.lru_cache(maxsize=2048)
def contribution(table: Table, rank: int) -> Row:
    """Returns what a rank puts in."""
    if table.op:
        reduction = _reduction(table)
        return Row(reduction.encode(reduction.shares[rank]))
    draws = np.random.PCG64([table.seed, rank]).random_raw(MAX_PERIOD)
    if table.values == "plain":
        return Row((1.0 + draws % _SMALL).astype(numpy_type(table.dtype)).tobytes())
    return Row(draws.astype(f"u{TYPES[table.dtype].size}").tobytes())  # even NaNs must arrive


@functools.lru_cache(maxsize=2048)
def result(table: Table, ranks: int) -> Row:
    """Returns the reduction over the first ranks of the table."""
    return _reduction(table).result(ranks)


def scalar_bits(dtype: str, rank: int) -> int:
    """Returns the factor that a rank gives to a pre-multiplied sum."""
    scalar = np.array(_SCALARS[rank % len(_SCALARS)], np.float64).astype(numpy_type(dtype))
    return int(scalar.view(f"u{TYPES[dtype].size}"))


def numpy_type(dtype: str) -> np.dtype[Any]:
    name = TYPES[dtype].numpy_name
    scalar: type[np.generic] = getattr(home_of_type(name), name)
    return np.dtype(scalar)


def show(dtype: str, element: bytes) -> str:
    if TYPES[dtype].kind == "pair":
        return str(tuple(np.frombuffer(element, np.intc).tolist()))
    return str(np.frombuffer(element, numpy_type(dtype))[0])


def home_of_type(type_name: str) -> Any:
    """Returns NumPy, or the module that adds this type to it."""
    if hasattr(np, type_name):
        return np
    import ml_dtypes  # late: it takes most of a second

    return ml_dtypes


class _Reduction:
    """Where a type is too small for all ranks to count in a column, they take turns."""

    def __init__(self, table: Table) -> None:
        self._op, self._values, self._ranks = table.op or "", table.values, table.ranks
        self._element, self._type = TYPES[table.dtype], numpy_type(table.dtype)
        self._is_float = self._element.kind == "float"
        self._is_small = table.values not in ("precise", "extreme")
        # The largest magnitude up to which the type holds every whole number.
        if self._is_float:
            self._limits = home_of_type(self._element.numpy_name).finfo(self._type)
            self._limit: int = 2 ** (int(self._limits.nmant) + 1)
        else:
            self._limit = int(np.iinfo(self._type).max)
        # NumPy promises this raw stream for all its versions, so hosts cannot disagree.
        self._raw = np.random.PCG64(table.seed).random_raw
        ranks = np.arange(table.ranks, dtype=np.uint64)[:, None]
        self._turn = (self._each_column(table.ranks) + ranks) % np.uint64(table.ranks)
        self._contributors = min(table.ranks, 3)
        make: dict[str, Callable[[], Array]] = {
            **dict.fromkeys(("sum", "avg", "premul_sum"), self._addends),
            **dict.fromkeys(("max", "min"), self._rivals),
            **dict.fromkeys(("band", "bor", "bxor"), self._bits),
            **dict.fromkeys(("land", "lor", "lxor"), self._truths),
            **dict.fromkeys(("maxloc", "minloc"), self._pairs),
            "prod": self._factors,
        }
        self.shares = make[self._op]()

    def result(self, ranks: int) -> Row:
        shares = self.shares[:ranks]
        if self._op == "premul_sum":
            shares = shares * np.resize(np.array(_SCALARS, shares.dtype), ranks)[:, None]
        total = _COMBINE[self._op].reduce(shares)
        if total.dtype == bool:  # a lone rank's value is copied, and not made 1
            return Row(self.encode(total), self.encode(total * _TRUE))
        if self._op != "avg":
            return Row(self.encode(total))
        if not self._is_float:
            return Row(self.encode(total // total.dtype.type(ranks)))
        mean = total / ranks
        if ranks & (ranks - 1) == 0:
            return Row(self.encode(mean))
        # 1/ranks is rounded, and so is each product and each sum; the last term is our own.
        error = math.expm1((self._contributors + 1) * math.log1p(1 / self._limit)) + 2.0**-51
        return Row(self.encode(mean * (1 - error)), self.encode(mean * (1 + error)))

    def encode(self, numbers: Array) -> bytes:
        if self._element.kind == "pair":
            index = numbers & 0xFFFF if self._op == "minloc" else ~numbers & 0xFFFF
            return np.stack((numbers >> 16, index), axis=1).astype(np.intc).tobytes()
        return numbers.astype(self._type).tobytes()

    def _addends(self) -> Array:
        averages = self._op == "avg"
        budget = self._limit // max(_SCALARS) if self._op == "premul_sum" else self._limit
        budget -= self._ranks if averages and not self._is_float else 0
        # Few enough, in an average, that a lost share outweighs the rounding.
        most = math.isqrt(budget) // 4 if averages and self._is_float else budget // 2
        self._contributors = max(1, min(self._ranks, most))
        sizes = self._magnitudes(budget // self._contributors) * (self._turn < self._contributors)
        if not self._is_small:  # only a lone addend can have all the bits of its type
            sizes = np.where(self._each_column(2), sizes, self._magnitudes(budget) * self._leads)
        if averages and not self._is_float:  # no manual says how a remainder is rounded
            ranks = np.uint64(self._ranks)
            sizes += (ranks - sizes.sum(axis=0) % ranks) % ranks * self._leads
        return self._scaled(self._signed(sizes, may_mix=not averages))

    def _factors(self) -> Array:
        others = min(self._ranks - 1, (self._limit.bit_length() - 1) // 3)
        rest = np.where(self._turn <= others, 2 + self._each(2), np.uint64(1))
        sizes = np.where(self._leads, self._magnitudes(self._limit >> 2 * others), rest)
        if not self._is_small:
            lone = np.where(self._leads, self._magnitudes(self._limit), np.uint64(1))
            sizes = np.where(self._each_column(2), sizes, lone)
        factors = self._signed(sizes)
        return np.where(self._leads, self._scaled(factors), factors)

    def _rivals(self) -> Array:
        sizes = self._magnitudes(self._limit)
        if not self._is_small:  # some differ in their last bits alone
            close = np.maximum(sizes[0], np.uint64(4)) - self._each(4)
            sizes = np.where(self._each_column(2), sizes, close)
        rivals = self._scaled(self._signed(sizes))
        if self._values == "extreme" and not self._is_float:
            rivals[self._each(8) == 0] = np.iinfo(self._type).min
        # The best of many would be the same in every column, so all but a few are sure to lose.
        competes = self._turn < self._contributors
        best, worst = (np.max, np.min) if self._op == "max" else (np.min, np.max)
        losing = worst(rivals, axis=0, where=competes, initial=best(rivals))
        return np.where(competes, rivals, losing)

    def _bits(self) -> Array:
        neutral = ~np.uint64(0) if self._op == "band" else np.uint64(0)
        return np.where(self._turn < self._contributors, self._raw(self._turn.shape), neutral)

    def _truths(self) -> Array:
        counts = self._turn < self._contributors
        is_true = np.where(counts, self._each(2) == 0, self._op == "land")
        return np.asarray((1 + self._each(_TRUE)) * is_true)

    def _pairs(self) -> Array:
        """One number for value and index, which sorts so that a tie goes to the lower index."""
        return self._each(7 << 16).astype(np.int64) - (3 << 16)

    @property
    def _leads(self) -> Array:
        return np.asarray(self._turn == 0)

    def _magnitudes(self, most: int) -> Array:
        sizes = 1 + self._each(min(most, _SMALL) if self._is_small else most)
        if self._values == "extreme":
            sizes[self._each(4) == 0] = most
        return sizes

    def _signed(self, sizes: Array, may_mix: bool = True) -> Array:
        """Some columns are negative throughout, or a maximum would never be."""
        if self._type.kind == "u":
            return sizes
        numbers = sizes.astype(np.int64)
        if self._values != "plain":
            kind = self._each_column(4 if may_mix else 2)
            numbers = np.where(np.where(kind < 2, kind, self._each(2)), -numbers, numbers)
        return numbers.astype(np.float64) if self._is_float else numbers

    def _scaled(self, numbers: Array) -> Array:
        if not self._is_float or self._values not in ("fractions", "extreme"):
            return numbers
        lowest = int(self._limits.minexp) + (self._ranks.bit_length() if self._op == "avg" else 0)
        highest = math.frexp(float(self._limits.max) / self._limit)[1] - 1
        if self._values == "fractions":
            exponents = -1 - self._each_column(16).astype(np.int32)
        else:  # a quarter lie at either end
            span = highest - lowest + 1
            exponents = lowest - span // 2 + self._each_column(2 * span).astype(np.int32)
        return np.asarray(np.ldexp(numbers, np.clip(exponents, lowest, highest)))

    def _each(self, below: int) -> Array:
        return np.asarray(self._raw((self._ranks, MAX_PERIOD)) % np.uint64(below))

    def _each_column(self, below: int) -> Array:
        return np.asarray(self._raw(MAX_PERIOD) % np.uint64(below))


_reduction = functools.lru_cache(maxsize=4)(_Reduction)
