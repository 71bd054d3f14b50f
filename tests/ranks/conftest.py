import pytest

from support.cli import is_alive
from support.frameworks import noted_pids


@pytest.fixture(autouse=True)
def journal_file(tmp_path, monkeypatch):
    monkeypatch.setenv("JOURNAL", str(tmp_path / "journal"))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # each launch starts sooner
    monkeypatch.setenv("OMPI_MCA_mpi_yield_when_idle", "1")  # there may be fewer cores than ranks


@pytest.fixture(autouse=True)
def no_process_remains(journal_file):
    yield
    assert not list(filter(is_alive, noted_pids()))
