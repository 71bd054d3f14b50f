"""What `bench` makes of its flags and settings, seen through --dry-run."""

import json
from pathlib import Path

import pytest

from ringcheck.bench.floors import Floor, check_floors
from ringcheck.model.bench.benchmarks import Benchmark, Measurement, Row
from ringcheck.model.bench.engine import Operation
from support.bench import bench_here
from support.cli import in_process

RCCL_JSON = {
    "benchmarks": ["all_gather_perf", "hypercube_perf"],
    "data_types": ["half"],
    "operations": ["max"],
    "min_size": "1M",
    "max_size": "1G",
    "step_factor": "4",
    "warmup_iters": "75",
    "test_iters": "1000",
    "gpu_overrides": {"_comment": "little memory", "gfx1151": {"max_size": "16M"}},
}


def planned(*arguments):
    return in_process("bench", "--dry-run", *arguments).stdout


def test_names_and_sizes_as_people_write_them():
    text = planned(
        "AllReduce", "all-gather,alltoall_perf", "--dtype", "FP32", "--max-bytes", "1.5 KiB"
    )
    cases = [line.split()[1] for line in text.splitlines() if line.startswith("case")]
    assert cases == ["all_reduce_float_sum", "all_gather_float", "alltoall_float"]
    assert "from 8 B to 1 KiB" in text
    assert not Path("ringcheck-runs").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["all_reduc"], "did you mean 'all_reduce'?"),
        (["hypercube_perf"], "the built-in engine has no hypercube"),
        (["--dtype", "flaot"], "did you mean 'float'?"),
        (["--dtype", ""], "unknown data type"),
        (["--max-bytes", "1X"], "'1X' is not a size"),
        (["--min-bytes", "2M", "--max-bytes", "1M"], "is larger than"),
        (["--min-bytes", "0"], "at least 1"),
        (["--step-factor", "1"], "--step-factor"),
        (["--iters", 2**32], "from 1 to 2,147,483,647"),
        (["--timeout", "nan"], "above 0"),
        (["--engine", "nccl"], "no GPU is visible"),
        (["--share-gpu"], "need GPUs"),
        (["--graph-launches", "1"], "needs GPUs"),
        (["--launcher", "local"], "cannot start MPI ranks"),
        (["--launcher-args", "'"], "No closing quotation"),
        (["--library", "nowhere"], "does not exist"),
        (["--hostfile", "nowhere"], "cannot read nowhere"),
        (["--env", "NO_VALUE"], "NAME=VALUE"),
        (["--bin-dir", "nowhere"], "is not a folder"),
        (["--", "-c", "0"], "add --bin-dir"),
    ],
)
def test_mistakes_get_one_message(arguments, message):
    assert message in in_process("bench", *arguments, expect=2).stderr


def test_more_ranks_than_gpus_must_be_asked_for(rccl):
    assert "add --share-gpu" in in_process("bench", *rccl, "--ranks", 5, expect=2).stderr
    assert "rccl on 5 ranks sharing one GPU" in planned(*rccl, "--ranks", 5, "--share-gpu")


def test_flags_win_over_the_settings_file():
    lines = ("collectives: [gather]", "Max_Bytes: 1kb", "ranks: '3'", "env: {NCCL_ALGO: no}")
    Path("ringcheck.yaml").write_bytes("\r\n  ".join(("\ufeffbench:  # ours", *lines)).encode())
    text = planned("--ranks", 4)
    for expected in ("gather_float", "to 1 KiB", "on 4 ranks", "NCCL_ALGO=no "):
        assert expected in text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bnech: {}", "did you mean 'bench'?"),
        ("bench: {max-byte: 1}", "did you mean 'max-bytes'?"),
        ("bench: {iters: many}", "bench.iters"),
        ("bench: {iters: [1, 2]}", "bench.iters: expected one value"),
        ("bench: {dtype: flaot}", "bench.dtype: unknown data type"),
        ("bench: {min-bytes: 0}", "bench.min-bytes: give a size of at least 1"),
        ("bench: [", "not valid YAML"),
        ("floors: [{collective: all_reduce, size: 1G, busbv: 1}]", "did you mean 'busbw'?"),
        (
            "floors: [{collective: all_reduce, size: big, busbw: 1}]",
            "floors[0]: 'big' is not a size",
        ),
    ],
)
def test_a_mistake_in_the_settings_names_the_file(text, message):
    Path("ringcheck.yaml").write_text(text)
    error = in_process("bench", expect=2).stderr
    assert "ringcheck.yaml" in error
    assert message in error


def test_floors_hold_for_their_collective_size_and_family():
    Path("ringcheck.yaml").write_text(
        """
        floors:
          - {collective: all_reduce, size: 64K, busbw: 1e6, gpu: gfx94X}
          - {collective: gather, size: 64K, busbw: 1e-9}
          - {collective: gather, size: 8G, busbw: 304}
          - {collective: gather, size: 64K, busbw: 1e6, gpu: H100}
        """
    )
    sizes = ("--min-bytes", "64K", "--max-bytes", "64K", "--iters", 1)
    result = bench_here(
        "all_reduce", "gather", *sizes, env={"AMDGPU_FAMILIES": "gfx94X-dcgpu"}, expect=1
    )
    assert [case["status"] for case in result["cases"]] == ["failed", "passed"]
    assert [finding["code"] for finding in result["findings"]] == [
        "below_floor",
        "nothing_tested",
    ]
    assert "at 64 KiB, below its floor of 1e+06 GB/s" in result["reason"]


def test_a_floor_at_a_size_that_was_not_measured_denies_the_pass():
    Path("ringcheck.yaml").write_text("floors: [{collective: all_reduce, size: 8G, busbw: 1}]")
    result = bench_here("--max-bytes", 8, "--iters", 1, expect=3)
    assert result["reason"].startswith("all_reduce has a floor at 8 GiB, a size that was not")


def test_a_floor_whose_cases_are_skipped_denies_the_pass():
    floor = "{collective: all_reduce, size: 8, busbw: 1e6, dtype: half}"
    Path("ringcheck.yaml").write_text(f"floors: [{floor}]")
    result = bench_here("--dtype", "float,half", "--max-bytes", 8, "--iters", 1, expect=3)
    assert result["reason"].startswith("all_reduce has a floor, but was skipped")


@pytest.mark.parametrize("layout", [("--ranks", 1), ("--ranks", 2, "--share-gpu")])
def test_copies_within_one_gpu_meet_no_floor(rccl, layout):
    Path("ringcheck.yaml").write_text("floors: [{collective: broadcast, size: 1K, busbw: 1e-9}]")
    sizes = ("--min-bytes", "1K", "--max-bytes", "1K")
    assert (
        "not those of a link" in bench_here("broadcast", *rccl, *layout, *sizes, expect=3)["reason"]
    )


@pytest.mark.parametrize(("size", "code"), [(1020, "below_floor"), (512, "nothing_tested")])
def test_a_floor_holds_however_a_binary_rounds_its_size(size, code):
    row = Row(size, "float", "none", 0, Measurement(1, 1, 1, 0), None)
    table = Benchmark(collective="all_gather", ranks=3, rows=(row,))
    operation = Operation("all_gather", "float", "none")
    [finding] = check_floors([Floor("all_gather", 1024, 2)], "it", operation, table)
    assert finding.code == code


def test_rccl_json(monkeypatch):
    Path("rccl.json").write_text(json.dumps(RCCL_JSON, indent="\t"))
    Path("bin").mkdir()
    monkeypatch.setenv("NUM_GPUS", "8")
    assert "set THEROCK_BIN_DIR" in in_process("bench", "--config", "rccl.json", expect=2).stderr
    monkeypatch.setenv("THEROCK_BIN_DIR", "bin")
    assert "--maxbytes 1073741824 " in planned("--config", "rccl.json")
    monkeypatch.setenv("AMDGPU_FAMILIES", "gfx1151")
    text = planned("--config", "rccl.json", "--", "-z", "1")
    assert "case     hypercube_perf_half_max" in text
    assert "HSA_FORCE_FINE_GRAIN_PCIE=1 " in text
    assert (
        "/bin/all_gather_perf --minbytes 1048576 --maxbytes 16777216 --stepfactor 4 --ngpus 8 "
        "--datatype half --op max --iters 1000 --warmup_iters 75 -z 1"
    ) in text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"test_iters": "x"}, "test_iters"),
        ({"benchmarks": []}, "is empty"),
        ({"max_sise": "1"}, "'max_size'?"),
    ],
)
def test_a_mistake_in_rccl_json_names_its_key(change, message):
    Path("rccl.json").write_text(json.dumps(RCCL_JSON | change))
    assert message in in_process("bench", "--config", "rccl.json", expect=2).stderr
