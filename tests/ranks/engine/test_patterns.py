"""The data must make every fault show, and no correct order of operations look wrong."""

import functools

import numpy as np
import pytest

from ringcheck.model.bench.collectives import COLLECTIVES, OPS
from ringcheck.model.bench.dtypes import DTYPES
from ringcheck.model.bench.engine import Operation
from ringcheck.ranks.engine import check, patterns
from ringcheck.ranks.engine.patterns import PERIOD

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


class PlainMemory:
    def __init__(self, size):
        self.bytes = np.zeros(size, np.uint8)
        self.largest_transfer = 0

    def write(self, offset, data):
        self.read(offset, data.size)[:] = data

    def copy(self, target, source, size):
        self.bytes[target : target + size] = self.bytes[source : source + size]

    def read(self, offset, size):
        self.largest_transfer = max(self.largest_transfer, size)
        return self.bytes[offset : offset + size]


def gathered(size, phase=5):
    """A correct all_gather on two ranks: rank 0's trial, and its output."""
    operation = Operation("all_gather", "uint8", "none")
    shape = operation.shape(size, 2)
    trials = [
        check.Trial(
            operation, shape, rank, 2, PlainMemory(2 * size + 256), 0, size, 2 * size, phase
        )
        for rank in (0, 1)
    ]
    for trial in trials:
        trial.prepare()
    output = trials[0].memory.bytes[size : 2 * size]
    output[:] = np.concatenate([trial.memory.bytes[: size // 2] for trial in trials])
    return trials[0], output


def test_one_wrong_bit_is_found_anywhere_with_little_memory():
    size = 40 << 20
    trial, output = gathered(size)
    assert trial.verify() is None
    for index in (0, PERIOD, 17 << 20, size // 2, size - 1):
        output[index] ^= 1
        mismatch = trial.verify()
        assert (mismatch.wrong, mismatch.index) == (1, index)
        output[index] ^= 1
    assert trial.memory.largest_transfer <= 16 << 20


@pytest.mark.parametrize("block", [16, 1 << 16, 1 << 19])
def test_swapped_blocks_show_at_any_power_of_two(block):
    trial, output = gathered(1 << 20)
    output[: 2 * block] = np.roll(output[: 2 * block], block)
    assert trial.verify().wrong > block


def test_the_result_of_an_earlier_call_does_not_pass():
    trial, output = gathered(1024, phase=6)
    output[:] = gathered(1024, phase=5)[1]
    assert trial.verify().wrong > 1000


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
