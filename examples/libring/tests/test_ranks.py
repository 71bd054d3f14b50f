"""Plain pytest tests. ringcheck runs each of them on all ranks at once."""

import numpy as np
import pytest
from mpi4py import MPI

world = MPI.COMM_WORLD


@pytest.mark.parametrize("count", [0, 1, 6, 100_000])
def test_sum(count):
    total = np.zeros(count)
    world.Allreduce(np.arange(count) + float(world.rank), total)
    expected = world.size * np.arange(count) + sum(range(world.size))
    wrong = np.flatnonzero(total != expected)
    if wrong.size:
        pytest.fail(f"element {wrong[0]} is {total[wrong[0]]:g}, not {expected[wrong[0]]}")


def test_max_in_place():
    values = np.full(6, world.rank)
    world.Allreduce(MPI.IN_PLACE, values, MPI.MAX)
    assert values.tolist() == [world.size - 1] * 6
