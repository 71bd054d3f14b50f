"""`ringcheck tune`, on a library that chooses as NCCL does."""

from pathlib import Path

import pytest

from support.build import compiled
from support.cli import in_process, read_result
from support.libraries import before_rccl_double, rccl_double

TWO_SIZES = ("--min-bytes", "4K", "--max-bytes", "64K", "--step-factor", 16, "--iters", 1)


@pytest.fixture
def tune(monkeypatch):
    monkeypatch.setenv("NUM_GPUS", "2")
    monkeypatch.setenv("DOUBLE_FREE_BYTES", str((512 << 20) + (256 << 10)))  # 128 KiB messages
    choosing = before_rccl_double(Path(__file__).with_name("native") / "choosing_rccl.cpp")

    def run(*arguments, library=choosing, expect=0):
        where = ("--library", library, "--ranks-per-process", 2, "--warmup-iters", 0)
        done = in_process("tune", *where, *TWO_SIZES, *arguments, "--out", "run", expect=expect)
        return done.stdout, read_result("run")

    return run


def codes(result, severity):
    return [finding["code"] for finding in result["findings"] if finding["severity"] == severity]


def test_a_winner_is_found_among_wrong_and_unsupported_settings(tune):
    shown, result = tune("--env", "LL_IS_WRONG=1", expect=1)

    statuses = {case["id"].split()[1]: case["status"] for case in result["cases"]}
    assert statuses["Ring/LL"] == "failed"
    assert statuses["Tree/LL"] == statuses["Ring/LL128"] == "skipped"
    assert not any("LL128" in job["name"] for job in result["jobs"])
    assert codes(result, "error") == ["wrong_values"]
    assert result["reason"].startswith("all_reduce Ring/LL: ")

    [tuned] = result["tuning"]["collectives"]
    band = tuned["bands"][-1]
    assert (band["setting"]["algorithm"], band["first_bytes"]) == ("Tree", 65536)
    assert band["low"] < band["ratio"] < band["high"] < 1
    lines = Path("run/nccl_tuner.conf").read_text().splitlines()
    channels = band["setting"]["channels"] or 2
    assert f"allreduce,46341,92681,tree,simple,{channels},1,2" in lines
    assert f"allgather,0,{2**63 - 1},ring,simple,2,1,2" in lines
    for text in (shown, Path("run/summary.md").read_text(), Path("run/report.html").read_text()):
        assert "Tree/Simple" in text
        assert "not verified" in text


def test_a_plugin_that_does_not_load_verifies_nothing(tune):
    _, result = tune("--budget", 0.1, "--tuner-plugin", rccl_double(), expect=1)
    assert codes(result, "error") == ["tuner_not_applied"]
    assert (result["tuning"]["verified"], result["comparisons"]) == (False, [])


def test_no_time_to_search_is_no_verdict_and_no_file_stays_from_before(tune):
    Path("run").mkdir()
    Path("run/nccl_tuner.conf").write_text("the user's own")
    _, result = tune("--budget", 0.1, "--env", "GATHER_HANGS=1", expect=3)
    assert "ended early" in result["reason"]
    assert "stopped, to keep within --budget" in result["findings"][0]["message"]
    assert Path("run/nccl_tuner.conf.~1~").read_text() == "the user's own"

    _, result = tune("--budget", 0.1, library=rccl_double(), expect=3)  # which logs nothing
    assert "no_tuner_file" in codes(result, "warning")
    assert [path.name for path in Path("run").glob("*.conf*")] == ["nccl_tuner.conf.~1~"]


def test_a_plugin_that_applies_the_file_verifies_it(tune):
    source = Path(__file__).with_name("native") / "file_tuner.cpp"
    plugin = compiled("libtuner.so", [source], "-shared", "-fPIC")
    _, result = tune("--tuner-plugin", plugin)
    assert result["tuning"]["verified"]
    assert result["reason"].endswith("verified with the plugin")
    for curve in result["comparisons"][0]["curves"]:
        assert curve["sizes"][-1]["ratio"] < 0.7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("alltoall",), "no algorithm to choose"),
        (("--dtype", "float,half"), "one --dtype"),
        (("--ranks", 1), "--ranks of 2 or more"),
        (("--tuner-plugin", "absent.so"), "absent.so is not a file"),
    ],
)
def test_refusals(monkeypatch, arguments, message):
    monkeypatch.setenv("NUM_GPUS", "2")
    assert message in in_process("tune", "--library", rccl_double(), *arguments, expect=2).stderr
