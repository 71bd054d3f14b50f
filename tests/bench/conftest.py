import pytest

from support.libraries import faulty_nccl, rccl_double


@pytest.fixture
def rccl(monkeypatch):
    """The arguments of a run on the RCCL double, on a machine with four GPUs."""
    monkeypatch.setenv("NUM_GPUS", "4")
    return ("--library", rccl_double())


@pytest.fixture
def faulty_rccl(monkeypatch):
    monkeypatch.setenv("NUM_GPUS", "2")
    return ("--library", faulty_nccl(rccl_double()))
