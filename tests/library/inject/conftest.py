import pytest

from ringcheck.host.tools import probe
from ringcheck.library.find import versions

_ANSWERS = {}


@pytest.fixture(autouse=True)
def each_library_is_asked_once(monkeypatch):
    """Asking starts a Python, and most tests use the same two files."""

    def remembered(*question, env):
        key = (*question, env.get("LD_LIBRARY_PATH"), env.get("LD_PRELOAD"))
        if key not in _ANSWERS:
            _ANSWERS[key] = probe(*question, env=env)
        return _ANSWERS[key]

    monkeypatch.setattr(versions, "probe", remembered)
