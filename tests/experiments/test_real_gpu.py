"""Experiments on real NCCL, with four ranks of one process on one GPU."""

from pathlib import Path

import pytest

from support.bench import bench
from support.cli import read_result, ringcheck
from support.experiments import statuses, table
from support.libraries import nccl_that_shares_a_gpu

pytestmark = pytest.mark.gpu

TOGETHER = ("--share-gpu", "--ranks", 4, "--ranks-per-process", 4, "--timeout", 30)


@pytest.fixture
def nccl():
    return nccl_that_shares_a_gpu()


def test_the_whole_graph_search_study(nccl):
    flags = ("--library", nccl, *TOGETHER, "--launches", 2, "--out", "run")
    print(ringcheck("experiment", "graph-search", *flags).stdout)
    outcomes = statuses(read_result("run"))
    assert outcomes.pop("weak_fallback") == "skipped"
    assert list(outcomes.values()) == ["passed"] * 7
    rings = [r for r in table("run/final_ring_orders.csv") if r["config"] == "replay_custom_one"]
    assert [row["rank_order"] for row in rings] == ["0-2-1-3"] * 2
    assert table("run/failure_matrix.csv")[0]["observed"] == "1"
    assert len(table("run/raw_measurements.csv")) == 5 * 2 * 10 * 3


def test_a_build_against_itself_raises_no_alarm(nccl):
    sizes = ("--min-bytes", "4K", "--max-bytes", "64M", "--step-factor", 4, "--cycles", 3)
    result = bench("--library", nccl, "--against", nccl, *TOGETHER, *sizes, "--launches", 5)
    print(result["reason"])
    [comparison] = result["comparisons"]
    assert (comparison["verdict"], comparison["differences"]) == ("passed", [])
    assert [len(curve["sizes"]) for curve in comparison["curves"]] == [8, 8]


def test_the_low_latency_protocol_is_caught_at_64_mib(nccl):
    Path("ll.yaml").write_text(
        "benchmark: {min-bytes: 64M, max-bytes: 64M, cycles: 3, launches: 3}\n"
        "variants: [{name: ll, env: {NCCL_PROTO: LL}, expect: {protocol: LL, time: slower}}]\n"
    )
    print(ringcheck("experiment", "ll.yaml", "--library", nccl, *TOGETHER, "--out", "run").stdout)
    shown = ringcheck("compare", "--baseline", "run@baseline", "--candidate", "run@ll", expect=1)
    assert "slower at 64 MiB" in shown.stdout
    assert "differs NCCL_PROTO: unset -> LL" in shown.stdout
