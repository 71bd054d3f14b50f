import os

import pytest

pytest.register_assert_rewrite("support")

# Settings of the machine that runs the tests must not steer them.
_OUTSIDE = ("NUM_GPUS", "SLURM_", "GITHUB_", "SHARD_INDEX", "TOTAL_SHARDS", "FORCE_COLOR")
_OUTSIDE += ("RINGCHECK_NOTIFY_", "RINGCHECK_SMTP_")
_OUTSIDE += ("BENCHMARK_DB_", "API_KEY")
_LOOPBACK_ONLY = {
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "HYDRA_IFACE": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, monkeypatch):
    """Each test has its own folder and home, and sees GPUs only if it is marked `gpu`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RINGCHECK_HOME", str(tmp_path / "ringcheck-home"))
    monkeypatch.setenv("COLUMNS", "120")
    for name, value in _LOOPBACK_ONLY.items():
        monkeypatch.setenv(name, value)
    for name in [name for name in os.environ if name.startswith(_OUTSIDE)]:
        monkeypatch.delenv(name)
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setenv("NUM_GPUS", "0")


@pytest.fixture(autouse=True)
def no_version_manager(monkeypatch):
    """Each search for copies would run pyenv's `python3`, which takes longer than the test."""
    folders = os.environ["PATH"].split(":")
    monkeypatch.setenv("PATH", ":".join(name for name in folders if not name.endswith("/shims")))
