"""Launches that leave this machine, over a real sshd."""

from pathlib import Path

import pytest

from support.bench import assert_all_right, bench
from support.libraries import rccl_double

pytestmark = pytest.mark.xdist_group("hosts")

ONE_SIZE = ("--min-bytes", "1K", "--max-bytes", "1K", "--iters", 1)


def test_ranks_reach_the_hosts_of_a_host_file(hosts):
    Path("hosts").write_text("h1:2\nh2:1\n")
    result = bench("--library", rccl_double(), "--hostfile", "hosts", *ONE_SIZE, **hosts.inside())
    assert_all_right(result, 3, ("all_reduce",))
    assert [rank["host"] for rank in result["jobs"][0]["ranks"]] == ["h1", "h1", "h2"]
