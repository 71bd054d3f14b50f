import pytest

_WOULD_HIDE_FAULTS = (
    *("TEST_SHUFFLE_SEED", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    *("PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX", "PYTHONUNBUFFERED"),
)


@pytest.fixture(autouse=True)
def journal_file(tmp_path, monkeypatch):
    monkeypatch.setenv("JOURNAL", str(tmp_path / "journal"))
    for name in _WOULD_HIDE_FAULTS:
        monkeypatch.delenv(name, raising=False)
