"""`nodes` says what sets a bad host apart, under each launcher."""

import shutil
from pathlib import Path

import pytest

from support.cli import read_result, ringcheck
from support.clusters import LAUNCHERS, under
from support.hosts import HOSTS
from support.libraries import rccl_double


@pytest.mark.xdist_group("hosts")
@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_blamed_host_is_compared_with_the_good_ones(hosts, trees, launcher):
    flags, options = under(hosts, launcher)
    for host in HOSTS:
        trees(host).port(0, gbit=200 if host == "h2" else 400)
    Path("lib").mkdir()
    library = shutil.copy(rccl_double(), "lib")
    Path("hosts").write_text("h1:1\nh2:1\nh3:1\n")
    quick = ("--size", "4K", "--iters", 1, "--tolerance", "99.99%", "--out", "run")
    Path("other").write_bytes(Path(library).read_bytes() + b"\0")
    with hosts.mounted("other", library, "h2"):
        arguments = ("--hostfile", "hosts", "--library", library, *quick)
        shown = ringcheck("nodes", *arguments, *flags, expect=1, **options).stdout
    [finding] = [f for f in read_result("run")["findings"] if f["code"].startswith("host_")]
    assert (finding["code"], finding["hosts"]) == ("host_differs", ["h2"])
    for words in ("RCCL: 2.21.5, sha256 ", "mlx5_0:1: ACTIVE, 200 Gb/s", "(theirs: ACTIVE, 400"):
        assert words in finding["message"]
    assert "h2 differs from 2 good hosts" in shown
