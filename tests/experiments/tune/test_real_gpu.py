"""`ringcheck tune` on a real GPU, with real NCCL and NVIDIA's example plugin."""

import os
from pathlib import Path

import pytest

from support.cli import read_result, ringcheck
from support.libraries import nccl_that_shares_a_gpu

pytestmark = pytest.mark.gpu

TOGETHER = ("--share-gpu", "--ranks", 4, "--ranks-per-process", 4)
SIZES = ("--min-bytes", "64K", "--max-bytes", "64M", "--step-factor", 4, "--cycles", 5)


def test_the_written_file_is_no_slower_than_the_default(capsys):
    library = nccl_that_shares_a_gpu()
    plugin = os.environ.get("RINGCHECK_TEST_TUNER_PLUGIN") or pytest.skip(
        "RINGCHECK_TEST_TUNER_PLUGIN does not name a build of NVIDIA's example tuner"
    )
    how = ("--library", library, "--tuner-plugin", plugin, "--budget", 60, "--timeout", 20)
    done = ringcheck("tune", "all_reduce", *TOGETHER, *SIZES, *how, "--out", "run")
    with capsys.disabled():
        print(done.stdout, Path("run/nccl_tuner.conf").read_text(), sep="\n")

    result = read_result("run")
    [tuned], [comparison] = result["tuning"]["collectives"], result["comparisons"]
    assert {setting["algorithm"] for setting in tuned["tried"]} >= {"Ring", "Tree"}
    assert result["tuning"]["verified"]
    logs = "".join(path.read_text() for path in Path("run/logs").glob("*.d/*.log"))
    assert f"Loaded {len(result['tuning']['rules'])} tuning configurations" in logs
    assert "No matching config found" not in logs
    for curve in comparison["curves"]:
        assert len(curve["sizes"]) == 6
        assert "slower" not in {size["shift"] for size in curve["sizes"]}
        # Launches differ by 3% at 64 MiB, and one channel would take 9 times as long.
        assert curve["sizes"][-1]["ratio"] < 1.1
