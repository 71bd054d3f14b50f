import os

import pytest

pytest.register_assert_rewrite("support")

from support.receivers import webhook  # noqa: E402

pytest_plugins = ["support.browsing", "support.hosts", "support.machines"]

# Settings of the machine that runs the tests must not steer them.
_OUTSIDE = ("NUM_GPUS", "SLURM_", "GITHUB_", "SHARD_INDEX", "TOTAL_SHARDS", "FORCE_COLOR")
_OUTSIDE += ("RINGCHECK_NOTIFY_", "RINGCHECK_SMTP_")
_OUTSIDE += ("BENCHMARK_DB_", "API_KEY")
_OUTSIDE += ("CI_COMMIT_", "CI_MERGE_", "BUILDKITE_", "BUILD_SOURCE", "SYSTEM_PULLREQUEST_")
_OUTSIDE += ("CIRCLE_", "GIT_COMMIT", "GIT_BRANCH", "BRANCH_NAME", "CHANGE_", "GH_TOKEN")
_OUTSIDE += ("RINGCHECK_PULL_REQUEST",)
_LOOPBACK_ONLY = {
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "HYDRA_IFACE": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "no_proxy": "127.0.0.1",
}
_QUICK = {
    # On a busy machine, ranks that spin wait a time slice for every message.
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": "8",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",  # or each launch searches a second for networks
    # Our own plugins take a second to load in each pytest that a test starts.
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
}


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, monkeypatch):
    """Each test has its own folder and home, and sees GPUs only if it is marked `gpu`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RINGCHECK_HOME", str(tmp_path / "ringcheck-home"))
    monkeypatch.setenv("COLUMNS", "120")
    for name, value in (_LOOPBACK_ONLY | _QUICK).items():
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


@pytest.fixture
def hook():
    with webhook() as server:
        yield server
