"""A trial must notice any harm to a call's buffers, and say where it is."""

import numpy as np
import pytest

from ringcheck.model.bench.engine import Operation
from ringcheck.ranks.engine.backend import Buffers, Work
from ringcheck.ranks.engine.patterns import PERIOD
from ringcheck.ranks.engine.segments import Inspector
from ringcheck.ranks.engine.trial import GUARD_BYTES, Trial


class PlainMemory:
    def __init__(self, size):
        self.bytes = np.zeros(size, np.uint8)
        self.largest_transfer = 0

    def write(self, address, data):
        self.read(address, data.size)[:] = data

    def copy(self, target, source, size):
        self.bytes[target : target + size] = self.bytes[source : source + size]

    def read(self, address, size):
        self.largest_transfer = max(self.largest_transfer, size)
        return self.bytes[address : address + size]


def gathered(size, phase=5, calls=1):
    """Correct all_gathers on two ranks: rank 0's trial, its memory, and its outputs."""
    operation = Operation("all_gather", "uint8", "none")
    work = Work(operation, operation.shape(size, 2), 0, False)
    first, stride = GUARD_BYTES, calls * size + 2 * GUARD_BYTES
    windows = [Buffers(first + n * size, first + stride + n * size) for n in range(calls)]
    memories = [PlainMemory(2 * stride) for _ in range(2)]
    trials = [Trial(work, r, 2, Inspector(memories[r]), windows, calls, phase) for r in (0, 1)]
    for trial in trials:
        trial.prepare()
    for at in windows:
        blocks = [memory.bytes[at.input :][: size // 2] for memory in memories]
        memories[0].bytes[at.output :][:size] = np.concatenate(blocks)
    return trials[0], memories[0], memories[0].bytes[windows[0].output :][: calls * size]


def test_one_wrong_bit_is_found_anywhere_with_little_memory():
    size = 40 << 20
    trial, memory, output = gathered(size)
    assert trial.verify("first") is None
    for index in (0, PERIOD, 17 << 20, size // 2, size - 1):
        output[index] ^= 1
        mismatch = trial.verify("first")
        assert (mismatch.wrong, mismatch.index) == (1, index)
        output[index] ^= 1
    assert memory.largest_transfer <= 16 << 20


@pytest.mark.parametrize("block", [16, 1 << 16, 1 << 19])
def test_swapped_blocks_show_at_any_power_of_two(block):
    trial, _, output = gathered(1 << 20)
    output[: 2 * block] = np.roll(output[: 2 * block], block)
    assert trial.verify("first").wrong > block


def test_the_result_of_an_earlier_call_does_not_pass():
    trial, _, output = gathered(1024, phase=6)
    output[:] = gathered(1024, phase=5)[2]
    assert trial.verify("first").wrong > 1000


def test_each_timed_call_needs_a_result_of_its_own():
    trial, _, outputs = gathered(1024, calls=3)
    assert trial.verify("timed") is None
    outputs[1024:2048] = outputs[:1024]
    assert 1000 < trial.verify("timed").wrong <= 1024


@pytest.mark.parametrize(
    ("address", "place", "index"),
    [
        (GUARD_BYTES - 1, "before_input", -1),
        (GUARD_BYTES + 7, "input", 7),
        (GUARD_BYTES + 512, "after_input", 512),
        (1024 + 2 * GUARD_BYTES, "before_output", -GUARD_BYTES),
        (-1, "after_output", 1024 + GUARD_BYTES - 1),
    ],
)
def test_a_write_outside_the_output_is_placed(address, place, index):
    trial, memory, _ = gathered(1024)
    memory.bytes[address] ^= 1
    mismatch = trial.verify("first")
    assert (mismatch.place, mismatch.index, mismatch.wrong) == (place, index, 1)
