import pytest

from support.libraries import faulty_nccl, rccl_double


@pytest.fixture(autouse=True)
def ranks_that_yield(monkeypatch):
    """On a busy machine, ranks that spin wait a time slice for every message."""
    monkeypatch.setenv("MPIR_CVAR_CH4_PROGRESS_THROTTLE", "1")
    monkeypatch.setenv("MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT", "8")
    monkeypatch.setenv("OMPI_MCA_mpi_yield_when_idle", "1")


@pytest.fixture
def rccl(monkeypatch):
    """The arguments of a run on the RCCL double, on a machine with four GPUs."""
    monkeypatch.setenv("NUM_GPUS", "4")
    return ("--library", rccl_double())


@pytest.fixture
def faulty_rccl(monkeypatch):
    monkeypatch.setenv("NUM_GPUS", "2")
    return ("--library", faulty_nccl(rccl_double()))
