import os

import pytest

pytest.register_assert_rewrite("support")

# Settings of the machine that runs the tests must not steer them.
_OUTSIDE = ("NUM_GPUS", "SLURM_", "GITHUB_", "SHARD_INDEX", "TOTAL_SHARDS", "FORCE_COLOR")


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, monkeypatch):
    """Each test has its own folder and home, and sees GPUs only if it is marked `gpu`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RINGCHECK_HOME", str(tmp_path / "ringcheck-home"))
    monkeypatch.setenv("COLUMNS", "120")
    for name in [name for name in os.environ if name.startswith(_OUTSIDE)]:
        monkeypatch.delenv(name)
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setenv("NUM_GPUS", "0")
