"""Reduces every table for real, in its own type, and then in the ways that faulty libraries do."""

import functools
from itertools import product
from typing import get_args

import ml_dtypes
import numpy as np
import pytest

from ringcheck.model.check.calls import ARITHMETIC, OPS, TYPES, can_reduce
from ringcheck.model.check.offer import tidy
from ringcheck.model.check.program import MAX_PERIOD, Call, Values
from ringcheck.programs.values import Table, contribution, numpy_type, result, scalar_bits, show

KINDS = get_args(Values)
# MPI's names for C's types have the same data as the types of that width.
DTYPES = [name for name in TYPES if name not in ("int", "long", "unsigned", "unsigned_long")]
REDUCTIONS = [(dtype, op) for dtype in DTYPES for op in OPS if can_reduce(dtype, op, 1)]
FEW_RANKS = (1, 2, 3, 7)
MANY_RANKS = (16, 31, 33, 100, 257, 1023, 1024)  # which are slow, so the tables take turns at them
COMBINE = {
    **dict.fromkeys(("sum", "avg", "premul_sum"), np.add),
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "band": np.bitwise_and,
    "bor": np.bitwise_or,
    "bxor": np.bitwise_xor,
    "land": lambda a, b: np.logical_and(a, b).astype(a.dtype),
    "lor": lambda a, b: np.logical_or(a, b).astype(a.dtype),
    "lxor": lambda a, b: np.logical_xor(a, b).astype(a.dtype),
    "maxloc": lambda a, b: better_pairs(a, b, np.greater),
    "minloc": lambda a, b: better_pairs(a, b, np.less),
}
IDEMPOTENT = {"max", "min", "band", "bor", "land", "lor", "maxloc", "minloc"}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # faulty sums overflow


def better_pairs(a, b, beats):
    """Of equal values the lower index wins, says MPI's standard."""
    (value, index), (rival, other) = (
        (x.view(np.intc)[..., ::2], x.view(np.intc)[..., 1::2]) for x in (a, b)
    )
    return np.where(beats(value, rival) | ((value == rival) & (index < other)), a, b)


def tables(dtype, op):
    kinds = dict.fromkeys(
        tidy(Call(dtype=dtype, op=op, count=1, values=v), 1).values for v in KINDS
    )
    number = REDUCTIONS.index((dtype, op))
    for turn, values in enumerate(kinds, number):
        for ranks in (*FEW_RANKS, MANY_RANKS[turn % len(MANY_RANKS)]):
            if can_reduce(dtype, op, ranks):
                yield Table(dtype, op, values, ranks, seed=turn)


def inputs(table):
    """Returns a row for each rank, after the factor that a pre-multiplied sum gives it."""
    dtype, ranks = numpy_type(table.dtype), range(table.ranks)
    rows = np.frombuffer(b"".join(contribution(table, rank).low for rank in ranks), dtype)
    rows = rows.reshape(table.ranks, MAX_PERIOD)
    if table.op == "premul_sum":
        scalars = [scalar_bits(table.dtype, rank) for rank in ranks]
        return rows * np.array(scalars, f"u{dtype.itemsize}").view(dtype)[:, None]
    return rows


def as_tree(combine, rows, random=None):
    """Combines pairs in rounds: all that there are, or a random number of random ones."""
    while len(rows) > 1:
        pairs = len(rows) // 2
        if random:
            rows, pairs = rows[random.permutation(len(rows))], random.integers(pairs) + 1
        rows = np.concatenate([combine(rows[:pairs], rows[pairs : 2 * pairs]), rows[2 * pairs :]])
    return rows[0]


def as_ring(combine, rows, random):
    return functools.reduce(combine, rows[random.permutation(len(rows))])


def reduced(table, rows, fold=as_tree, *arguments, divides_last=False):
    """Every step rounds to the rows' type. NCCL scales floats first, and divides integers last."""
    is_float = TYPES[table.dtype].kind == "float"
    if table.op == "avg" and is_float and not divides_last:
        rows = rows * np.array(1 / table.ranks).astype(rows.dtype)
    total = fold(COMBINE[table.op], rows, *arguments)
    assert total.dtype == rows.dtype
    if table.op == "avg" and not is_float:
        return np.array([number // table.ranks for number in total.tolist()], rows.dtype)
    if table.op == "avg" and divides_last:
        return (total.astype(np.float64) / table.ranks).astype(rows.dtype)
    return total


def wrong(table, got, ranks=None):
    """Returns which elements the engine would call wrong."""
    bits, row = f"u{TYPES[table.dtype].size}", result(table, ranks or table.ranks)
    low, high = (np.frombuffer(bound, bits) for bound in (row.low, row.high or row.low))
    got = np.ascontiguousarray(got).view(bits)
    return (got < low) | (got > high)


def assert_right_in_any_order(table, rows):
    random = np.random.default_rng(table.seed)
    for fold in (as_tree, as_ring):
        assert not wrong(table, reduced(table, rows, fold, random)).any(), (table, fold)
    if table.op == "avg":
        assert not wrong(table, reduced(table, rows, divides_last=True)).any(), table
    elif table.ranks > 2:  # a scan, over the first ranks alone
        assert not wrong(table, reduced(table, rows[:2]), ranks=2).any(), table


def assert_mistakes_show(table, rows):
    assert wrong(table, np.zeros(MAX_PERIOD, rows.dtype)).mean() > 0.05, table
    assert wrong(table, np.roll(reduced(table, rows), 1)).mean() > 0.05, table
    if table.ranks == 1:
        return
    assert wrong(table, rows[0]).any(), table
    # With many ranks, 1,021 elements are too few for each to decide one.
    if table.ranks <= 100:
        for rank in {0, table.ranks // 2, table.ranks - 1}:
            assert wrong(table, reduced(table, np.delete(rows, rank, 0))).any(), (table, rank)
            twice = reduced(table, np.concatenate([rows, rows[rank : rank + 1]]))
            assert table.op in IDEMPOTENT or wrong(table, twice).any(), (table, rank)
    else:
        assert wrong(table, reduced(table, rows[: -table.ranks // 32])).any(), table


@pytest.mark.parametrize(("dtype", "op"), REDUCTIONS)
def test_any_order_gives_the_result_and_no_mistake_does(dtype, op):
    for table in tables(dtype, op):
        rows = inputs(table)
        assert_right_in_any_order(table, rows)
        assert_mistakes_show(table, rows)


FLOATS = [name for name in DTYPES if TYPES[name].kind == "float"]
INTEGERS = [name for name in DTYPES if TYPES[name].kind == "integer"]


@pytest.mark.parametrize("dtype", FLOATS)
def test_no_float_is_subnormal_or_infinite_since_gpus_differ_on_those(dtype):
    limits = ml_dtypes.finfo(numpy_type(dtype))
    for op, ranks in product(sorted(ARITHMETIC), (1, 3, 31)):
        table = Table(dtype, op, "extreme", ranks, seed=1)
        sizes = np.abs(inputs(table).astype(np.float64))
        smallest = sizes[sizes > 0].min() / (ranks if op == "avg" else 1)
        assert float(limits.tiny) <= smallest <= sizes.max() <= float(limits.max), table
        if (op, ranks) == ("sum", 1):  # and yet both ends of the range are reached
            assert sizes.max() >= float(limits.max) / 2
            assert smallest <= float(limits.tiny) * 2 ** (limits.nmant + 1)


@pytest.mark.parametrize("dtype", FLOATS)
def test_fractions_show_a_truncation_to_whole_numbers(dtype):
    for op, ranks in product(sorted(ARITHMETIC), (1, 2, 3, 16)):
        table = Table(dtype, op, "fractions", ranks, seed=2)
        rows = inputs(table)
        whole = np.trunc(rows.astype(np.float64)).astype(rows.dtype)
        assert wrong(table, reduced(table, whole)).any(), table


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_precise_values_show_a_lower_precision(dtype):
    """A float loses the last quarter of its fraction, and an integer its upper half."""
    bits = 8 * TYPES[dtype].size
    if dtype in FLOATS:
        kept = (1 << bits) - (1 << -(-ml_dtypes.finfo(numpy_type(dtype)).nmant // 4))
    else:
        kept = (1 << bits // 2) - 1
    for op, ranks in product(sorted(ARITHMETIC), (1, 2, 4, 16)):
        if op == "premul_sum" and dtype.startswith("f8"):
            continue  # so few bits hold no multiple of the factors that needs them all
        table = Table(dtype, op, "precise", ranks, seed=3)
        rows = inputs(table)
        coarse = (rows.view(f"u{bits // 8}") & kept).view(rows.dtype)
        assert wrong(table, reduced(table, coarse)).any(), table


@pytest.mark.parametrize("dtype", [name for name in FLOATS + INTEGERS if name[0] != "u"])
@pytest.mark.parametrize("op", ["max", "min"])
def test_negative_values_show_a_comparison_of_bits_or_a_start_from_zero(dtype, op):
    table = Table(dtype, op, "negative", 3, seed=4)
    rows = inputs(table)
    assert wrong(table, reduced(table, rows.view(f"u{rows.itemsize}"))).any()
    assert wrong(table, reduced(table, np.concatenate([rows, np.zeros_like(rows[:1])]))).any()


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_a_premultiplied_sum_shows_a_factor_that_is_ignored_or_is_another_ranks(dtype):
    table = Table(dtype, "premul_sum", "plain", 2, seed=5)
    rows = np.stack([np.frombuffer(contribution(table, r).low, numpy_type(dtype)) for r in (0, 1)])
    first = np.array(scalar_bits(dtype, 0), f"u{rows.itemsize}").view(rows.dtype)
    assert wrong(table, reduced(table, rows)).any()
    assert wrong(table, reduced(table, rows * first)).any()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("values", ["plain", "precise"])
def test_moved_data_differs_by_rank_by_seed_and_by_place(dtype, values):
    bits = f"u{TYPES[dtype].size}"
    own, others, later = (
        np.frombuffer(contribution(Table(dtype, None, values, 2, seed), rank).low, bits)
        for seed, rank in ((0, 0), (0, 1), (1, 0))
    )
    assert own.size == MAX_PERIOD
    for mistaken in (others, later, np.roll(own, 1), 0):
        assert (own != mistaken).mean() > 0.8
    if values == "precise":
        assert (np.bitwise_or.reduce(own), np.bitwise_and.reduce(own)) == (np.iinfo(bits).max, 0)


def test_an_element_is_shown_as_a_number_of_its_type():
    assert show("half", np.float16(-1.5).tobytes()) == "-1.5"
    assert show("int_pair", np.array([-3, 7], np.intc).tobytes()) == "(-3, 7)"
