"""`ringcheck tune`, on binaries and a library that choose as NCCL does."""

import math
from pathlib import Path

import pytest

from ringcheck.bench.request import prepare
from ringcheck.cli.bench_options import EngineFlags, MatrixFlags
from ringcheck.cli.options import LaunchFlags
from ringcheck.experiments.tune.timer import BenchTimer
from ringcheck.host.gpus.inventory import detect_gpus
from ringcheck.model.run.tuning import Setting
from support.build import compiled
from support.cli import in_process, read_result, ringcheck
from support.clusters import host_file, under
from support.libraries import before_rccl_double, rccl_double
from support.plans import run_work

NATIVE = Path(__file__).with_name("native")
TWO_SIZES = ("--min-bytes", "4K", "--max-bytes", "64K", "--step-factor", 16, "--iters", 1)
NO_TIME = ("--budget", 1e-6)


@pytest.fixture(autouse=True)
def two_small_gpus(monkeypatch):
    monkeypatch.setenv("NUM_GPUS", "2")
    monkeypatch.setenv("DOUBLE_FREE_BYTES", str((512 << 20) + (256 << 10)))  # 128 KiB messages


@pytest.fixture
def binaries():
    Path("bin").mkdir()
    for name in ("all_reduce_perf", "all_gather_perf"):
        Path("bin", name).symlink_to(compiled("choosing_perf", [NATIVE / "choosing_perf.cpp"]))
    return ("--bin-dir", "bin")


@pytest.fixture
def library():
    return before_rccl_double(NATIVE / "choosing_rccl.cpp")


def tune(*arguments, expect=0):
    where = ("--ranks-per-process", 2, "--warmup-iters", 0)
    done = in_process("tune", *where, *TWO_SIZES, *arguments, "--out", "run", expect=expect)
    return done.stdout, read_result("run")


def codes(result, severity):
    return [finding["code"] for finding in result["findings"] if finding["severity"] == severity]


def test_a_winner_is_found_among_wrong_and_unsupported_settings(binaries):
    shown, result = tune(*binaries, "--env", "LL_IS_WRONG=1", expect=1)

    statuses = {case["id"].split()[1]: case["status"] for case in result["cases"]}
    assert statuses["Ring/LL"] == "failed"
    assert statuses["Tree/LL"] == statuses["Ring/LL128"] == "skipped"
    assert not any("LL128" in job["name"] for job in result["jobs"])
    assert codes(result, "error") == ["wrong_values"]
    assert result["reason"].startswith("all_reduce Ring/LL: ")

    [tuned] = result["tuning"]["collectives"]
    band = tuned["bands"][-1]
    assert band["setting"] == {"algorithm": "Tree", "protocol": "Simple", "channels": 4}
    assert (band["first_bytes"], band["ratio"]) == (65536, pytest.approx(0.1, rel=0.01))
    assert band["low"] < band["ratio"] < band["high"] < 1
    lines = Path("run/nccl_tuner.conf").read_text().splitlines()
    assert "allreduce,46341,92681,tree,simple,4,1,2" in lines
    assert f"allgather,0,{2**63 - 1},ring,simple,2,1,2" in lines
    [unseen] = [each for each in result["findings"] if each["code"] == "defaults_unknown"]
    assert "reduce_scatter, broadcast, reduce, not the defaults" in unseen["message"]
    assert "reduce_scatter_perf does not exist" in unseen["message"]
    for text in (shown, Path("run/summary.md").read_text(), Path("run/report.html").read_text()):
        assert "Tree/Simple" in text
        assert "not verified" in text


def test_the_engine_tells_a_refused_setting_from_a_wrong_one(library):
    how = EngineFlags(
        ranks_per_process=2, launch=LaunchFlags(library=library, env=["LL_IS_WRONG=1"])
    )
    matrix = MatrixFlags(min_bytes=4096, max_bytes=4096, iters=1).matrix(None)
    bench = prepare(how.request(matrix), detect_gpus())

    async def plan(runner):
        timer = BenchTimer(runner, bench, deadline=math.inf, seconds=[1])
        for algorithm in ("Tree", "Ring"):
            assert await timer.time(Setting(algorithm, "LL"), final=True) is None

    result = run_work(plan, "tune")
    assert [case.status for case in result.cases] == ["skipped", "failed"]
    assert [each.code for each in result.findings if each.severity == "error"] == ["wrong_values"]


def test_a_plugin_that_does_not_load_verifies_nothing(library):
    _, result = tune("--library", library, *NO_TIME, "--tuner-plugin", rccl_double(), expect=1)
    assert codes(result, "error") == ["tuner_not_applied"]
    assert (result["tuning"]["verified"], result["comparisons"]) == (False, [])


def test_no_time_to_search_is_no_verdict_and_no_file_stays_from_before(binaries):
    Path("run").mkdir()
    Path("run/nccl_tuner.conf").write_text("the user's own")
    _, result = tune(*binaries, *NO_TIME, "--env", "GATHER_HANGS=1", expect=3)
    assert "ended early" in result["reason"]
    assert "stopped, to keep within --budget" in result["findings"][0]["message"]
    assert Path("run/nccl_tuner.conf.~1~").read_text() == "the user's own"

    _, result = tune("--library", rccl_double(), *NO_TIME, expect=3)  # which logs nothing
    assert "no_tuner_file" in codes(result, "warning")
    assert [path.name for path in Path("run").glob("*.conf*")] == ["nccl_tuner.conf.~1~"]


def test_a_plugin_that_applies_the_file_verifies_it(binaries):
    plugin = compiled("libtuner.so", [NATIVE / "file_tuner.cpp"], "-shared", "-fPIC")
    _, result = tune(*binaries, "--tuner-plugin", plugin)
    assert result["tuning"]["verified"]
    assert result["reason"].endswith("verified with the plugin")
    for curve in result["comparisons"][0]["curves"]:
        assert curve["sizes"][-1]["ratio"] < 0.7


@pytest.mark.xdist_group("hosts")
def test_a_plugin_is_verified_on_a_host_that_reads_a_copy_of_the_file(binaries, hosts):
    plugin = compiled("libtuner.so", [NATIVE / "file_tuner.cpp"], "-shared", "-fPIC")
    flags, options = under(hosts, "mpich")
    flags += (*binaries, *TWO_SIZES, *NO_TIME, *host_file("h1:2"), "--ranks-per-process", 2)
    Path("private").mkdir()
    with hosts.without("private", "h1"):
        ringcheck(
            "tune", *flags, "--tuner-plugin", plugin, "--out", "private/run", expect=3, **options
        )
    assert read_result("private/run")["tuning"]["verified"]


def test_a_plugin_is_not_verified_by_a_log_that_shows_no_choice(binaries):
    plugin = compiled("libtuner.so", [NATIVE / "file_tuner.cpp"], "-shared", "-fPIC")
    flags = ("--tuner-plugin", plugin, "--env", "PLUGIN_HIDES_CHOICES=1")
    _, result = tune(*binaries, *flags, expect=1)
    assert codes(result, "error") == ["tuner_not_applied"]
    assert "the log does not show how all_reduce of 4 KiB ran" in result["reason"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("alltoall",), "no algorithm to choose"),
        (("--dtype", "float,half"), "one --dtype"),
        (("--ranks", 1), "--ranks of 2 or more"),
        (("--tuner-plugin", "absent.so"), "absent.so is not a file"),
    ],
)
def test_refusals(arguments, message):
    assert message in in_process("tune", "--library", rccl_double(), *arguments, expect=2).stderr
