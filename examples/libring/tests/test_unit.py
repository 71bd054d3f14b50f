"""What one process can check."""

import ctypes
from pathlib import Path

import numpy as np
import pytest
from mpi4py import MPI

ring = ctypes.CDLL(str(Path(__file__).parents[1] / "build" / "libring.so"))


@pytest.mark.parametrize(("count", "ranks"), [(8, 2), (7, 3), (1, 4), (2**31 - 1, 8)])
def test_chunks_are_even_and_cover_all(count, ranks):
    starts = [ring.ring_chunk_start(count, ranks, index) for index in range(ranks + 1)]
    assert (starts[0], starts[-1]) == (0, count)
    assert np.ptp(np.diff(starts)) <= 1


def test_one_rank_gets_its_input():
    total = np.zeros(3)
    MPI.COMM_SELF.Allreduce(np.array([1.0, 2.0, 3.0]), total)
    assert total.tolist() == [1, 2, 3]


def test_an_operation_that_does_not_commute_is_refused():
    op = MPI.Op.Create(lambda *_: None, commute=False)
    with pytest.raises(MPI.Exception):
        MPI.COMM_SELF.Allreduce(np.ones(1), np.ones(1), op)
