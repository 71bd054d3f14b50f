import pytest

from support.frameworks import gtest_binary, prepare_fixtures

_WOULD_HIDE_FAULTS = (
    *("TEST_SHUFFLE_SEED", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    *("PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX", "PYTHONUNBUFFERED"),
)


@pytest.fixture(autouse=True)
def prepared(tmp_path, monkeypatch):
    prepare_fixtures(tmp_path, monkeypatch)
    for name in _WOULD_HIDE_FAULTS:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def fine():
    """The arguments that select the tests of `FINE`."""
    return "--gtest", gtest_binary(), "--filter", "Many/*"
