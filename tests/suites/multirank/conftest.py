import pytest

from support.cli import is_alive
from support.frameworks import noted_pids


@pytest.fixture(autouse=True)
def no_process_remains(prepared):
    yield
    assert not list(filter(is_alive, noted_pids()))
