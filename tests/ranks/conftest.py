import pytest

from support.cli import is_alive
from support.frameworks import noted_pids, prepare_fixtures


@pytest.fixture(autouse=True)
def prepared(tmp_path, monkeypatch):
    prepare_fixtures(tmp_path, monkeypatch)


@pytest.fixture(autouse=True)
def no_process_remains(prepared):
    yield
    assert not list(filter(is_alive, noted_pids()))
