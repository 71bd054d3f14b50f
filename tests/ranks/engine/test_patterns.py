"""The data must make every fault show, and no correct order of operations look wrong."""

import functools

import numpy as np
import pytest

from ringcheck.model.bench.collectives import ALLTOALLV, COLLECTIVES, OPS
from ringcheck.model.bench.dtypes import DTYPES
from ringcheck.ranks.engine import patterns

COUNT = 2048
COMBINE = {"sum": np.add, "avg": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}


def shares(dtype, op, ranks):
    kind = patterns.numpy_type(dtype)
    return [patterns.share(dtype, op, r, ranks).window(0, COUNT).view(kind) for r in range(ranks)]


def reduce_in_the_type(values, op, ranks):
    """As NCCL does: every step is rounded, and floats are scaled before they are added."""
    kind = values[0].dtype
    is_float = kind.kind not in "iu"
    if op == "avg" and is_float:
        values = [(value * np.array(1 / ranks).astype(kind)).astype(kind) for value in values]
    total = functools.reduce(lambda a, b: COMBINE[op](a, b).astype(kind), values)
    return (total // kind.type(ranks)) if op == "avg" and not is_float else total


def wrong(result, dtype, op, ranks):
    return patterns.reduced(dtype, op, ranks).differs(result.view(f"u{result.itemsize}"), 0)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("ranks", [1, 2, 3, 7])
def test_any_order_is_right_and_any_missing_share_is_wrong(dtype, ranks):
    for op in OPS:
        values = shares(dtype, op, ranks)
        for order in (values, values[::-1], values[1::2] + values[::2]):
            assert not wrong(reduce_in_the_type(order, op, ranks), dtype, op, ranks).any(), op
        for lost in range(ranks if ranks > 1 else 0):
            result = reduce_in_the_type(values[:lost] + values[lost + 1 :], op, ranks)
            assert wrong(result, dtype, op, ranks).mean() > 0.5 / ranks, (op, lost)


@pytest.mark.parametrize("dtype", ["int8", "bfloat16", "f8e5m2"])
@pytest.mark.parametrize("op", ["sum", "prod", "max"])
def test_small_types_hold_more_ranks_than_they_have_values(dtype, op):
    values = shares(dtype, op, 140)
    assert not wrong(reduce_in_the_type(values, op, 140), dtype, op, 140).any()
    assert wrong(reduce_in_the_type(values[:-1], op, 140), dtype, op, 140).any()


@pytest.mark.parametrize(
    ("dtype", "mistaken"), [("uint8", "i1"), ("int64", "u8"), ("uint64", "i8")]
)
def test_a_comparison_of_the_wrong_signedness_shows(dtype, mistaken):
    values = [value.view(mistaken) for value in shares(dtype, "max", 2)]
    assert wrong(np.maximum(*values), dtype, "max", 2).any()


@pytest.mark.parametrize("dtype", [d for d in DTYPES if "int" not in d])
@pytest.mark.parametrize("ranks", [1, 2, 8])
def test_floats_that_are_cut_to_whole_numbers_show(dtype, ranks):
    for op in OPS:
        result = reduce_in_the_type(shares(dtype, op, ranks), op, ranks)
        cut = np.trunc(result.astype(np.float64)).astype(result.dtype)
        if op != "prod" or result.itemsize > 1:  # 8 bits leave a product no room for a fraction
            assert wrong(cut, dtype, op, ranks).mean() > 0.2, op


@pytest.mark.parametrize(
    ("dtype", "ranks", "tells"),
    [
        *((dtype, 16, True) for dtype in DTYPES),
        *((dtype, 1024, False) for dtype in ("int8", "uint8", "f8e4m3")),
        ("half", 1024, True),
    ],
)
def test_an_average_that_rounds_to_zero_cannot_tell(dtype, ranks, tells):
    zeros = np.zeros(COUNT, patterns.numpy_type(dtype))
    assert patterns.can_tell(dtype, "avg", ranks) == tells
    assert (wrong(zeros, dtype, "avg", ranks).mean() > 0.5) == tells


def test_sizes_and_bus_factors_are_those_of_nccl_tests():
    """1,000 bytes of floats on 3 ranks: blocks are rounded down to 16 bytes."""
    found = {
        name: (c.shape(1000, 4, 3).span * 4, round(c.bus_factor(3) * 3))
        for name, c in COLLECTIVES.items()
    }
    assert found == {
        "all_reduce": (1000, 4),
        **dict.fromkeys(
            ("all_gather", "reduce_scatter", "alltoall", "gather", "scatter"), (960, 2)
        ),
        **dict.fromkeys(("broadcast", "reduce", "sendrecv"), (1000, 3)),
    }


def test_uneven_blocks_grow_with_the_distance():
    assert ALLTOALLV.shape(1000, 4, 4).uneven_blocks == ((0, 0), (0, 40), (40, 80), (120, 120))
    assert ALLTOALLV.shape(1000, 4, 1).uneven_blocks == ((0, 248),)
