"""`bench --bin-dir`. Without a GPU, scripts replay what real nccl-tests printed."""

import os
import re
import shlex
from pathlib import Path

import pytest

from ringcheck.bench.floors import is_of_family
from support.bench import bench, bench_here, only_error
from support.build import compiled
from support.cli import in_process, read_result, ringcheck
from support.libraries import faulty_nccl, real_nccl
from support.needs import ROOT, program

RECORDED = ROOT / "tests" / "recorded" / "perf"
# The sweep of wrong.log, whose last two rows are wrong.
SWEEP = ("--bin-dir", "bin", "--min-bytes", "4K", "--max-bytes", "2M", "--step-factor", 8)
WRONG = (RECORDED / "wrong.log").read_text()
RIGHT = WRONG.partition("\n .. vm")[0].replace("       6", "       0").replace("8 FAILED", "0 OK")


def binary(name, output, then="exit 0"):
    path = Path("bin", f"{name}_perf")
    path.parent.mkdir(exist_ok=True)
    usage = shlex.quote((RECORDED / "usage.log").read_text().replace("run_cycles", "older"))
    path.write_text(
        f'#!/bin/sh\n[ "$1" = --help ] && echo {usage} && exit\n'
        f"printf %s {shlex.quote(output)}\n{then}\n"
    )
    path.chmod(0o755)


def test_each_case_fails_by_name_and_the_rest_still_runs():
    rows = RIGHT.splitlines(keepends=True)
    binary("all_reduce", WRONG, "exit 7")
    binary("all_gather", (RECORDED / "usage.log").read_text())
    binary("broadcast", RIGHT, "exit 3")
    binary("reduce", "".join(line for line in rows if "Rank  1" not in line))
    binary("alltoall", RIGHT.replace("maxBytes 4194304", "maxBytes 262144").replace(rows[15], ""))
    binary("gather", "")
    binary("scatter", RIGHT.replace("float", "half"))
    binary("sendrecv", RIGHT)
    arguments = ("bench", "all", *SWEEP, "--ranks", 2, "--out", "run")
    done = ringcheck(*arguments, env={"LC_ALL": "C"}, expect=1)
    assert done.stdout.isascii()
    result = read_result("run")
    outcomes = {
        case["id"].removesuffix("_perf_float_sum"): (benchmark["verdict"], case["reason"])
        for case, benchmark in zip(result["cases"], result["benchmarks"], strict=True)
    }
    for name, verdict, reason in [
        ("all_reduce", "wrong", "wrong"),
        ("all_gather", "failed", "usage"),
        ("reduce_scatter", "failed", "does not exist"),
        ("broadcast", "failed", "exited with status 3"),
        ("reduce", "failed", "ran on 1 rank, not 2"),
        ("alltoall", "truncated", "left out 1 row of 4, first at 2 MiB"),
        ("gather", "failed", "printed no table"),
        ("scatter", "failed", "ran half"),
    ]:
        assert outcomes[name][0] == verdict, name
        assert outcomes[name][1].startswith(f"{name}_perf_float_sum: ")
        assert reason in outcomes[name][1]
    assert outcomes["sendrecv"] == ("ok", None)
    assert [row["bytes"] for row in result["benchmarks"][-1]["rows"]] == [
        4096,
        32768,
        262144,
        2097152,
    ]
    assert "\nsendrecv_perf_float_sum " in done.stdout
    evidence = result["findings"][0]["evidence"]
    assert "262144" in Path(evidence["path"]).read_text().splitlines()[evidence["line"] - 1]


def test_floors_hold_on_gpus_that_only_the_ranks_see():
    binary("all_reduce", RIGHT)
    Path("ringcheck.yaml").write_text(
        """
        floors:
          - {collective: all_reduce, size: 2M, busbw: 100, gpu: A100}
          - {collective: all_reduce, size: 2M, busbw: 200, gpu: H200}
          - {collective: all_reduce, size: 2M, busbw: 300, gpu: sm_90}
        """
    )
    findings = bench_here(*SWEEP, "--ranks", 2, expect=1)["findings"]
    below, unjudged = (finding for finding in findings if "floor" in finding["message"])
    assert "below its floor of 200 GB/s" in below["message"]
    assert unjudged["code"] == "nothing_tested"
    assert "cannot tell the architecture of NVIDIA H200" in unjudged["message"]


def test_values_that_were_not_checked_deny_the_pass_unless_that_was_asked_for():
    binary("all_reduce", re.sub(r"(?<=\.\d\d) +0\b(?!\.)", "  N/A", RIGHT))
    assert "did not check its values" in bench_here(*SWEEP, "--ranks", 2, expect=3)["reason"]
    assert "values not checked" in bench_here(*SWEEP, "--ranks", 2, "--", "-c", 0)["reason"]


@pytest.mark.parametrize(
    ("table", "argument", "code"),
    [
        (RIGHT.replace("float", "half"), "--minbytes", "other_work"),
        (
            re.sub(r"(?m)^ +2097152 .*\n", "", RIGHT).replace("4194304", "262144"),
            "--root",
            "truncated",
        ),
    ],
    ids=["type", "sizes"],
)
def test_an_argument_excuses_only_what_it_changes(table, argument, code):
    binary("all_reduce", table)
    result = bench_here(*SWEEP, "--ranks", 2, "--", argument, 0, expect=1)
    assert only_error(result)["code"] == code


@pytest.mark.parametrize("time", ["nan", "0.00", "-5.00"])
def test_a_row_without_a_time_denies_the_pass(time):
    binary("all_reduce", RIGHT.replace("4624.13", time).replace("4686.97", time))
    assert "no valid time at 32 KiB" in bench_here(*SWEEP, "--ranks", 2, expect=3)["reason"]


def test_a_floor_for_a_model_is_not_dropped_where_the_table_names_none():
    binary("all_reduce", RIGHT.replace("NVIDIA H200", ""))
    floor = "{collective: all_reduce, size: 2M, busbw: 200, gpu: H200}"
    Path("ringcheck.yaml").write_text(f"floors: [{floor}]")
    assert "nothing names the GPUs" in bench_here(*SWEEP, "--ranks", 2, expect=3)["reason"]


def test_a_note_on_every_case_is_printed_once():
    names = ("all_reduce", "broadcast", "reduce")
    for name in names:
        binary(name, WRONG, "exit 7")  # of two ranks on one GPU
    said = in_process("bench", *names, *SWEEP, "--ranks", 2, "--out", "run", expect=1).stdout
    codes = [finding["code"] for finding in read_result("run")["findings"]]
    assert codes == ["wrong_values"] * 3 + ["shared_gpu"] * 3
    assert (said.count("[wrong_values]"), said.count("[shared_gpu]")) == (3, 1)
    assert "and 2 more findings in the report" in said


def test_a_failure_gets_the_findings_of_explain():
    binary("all_reduce", (RECORDED / "dupgpu.log").read_text(), "exit 3")
    result = bench_here(*SWEEP, "--ranks", 2, expect=1)
    assert result["findings"][0]["code"] == "duplicate_gpu"


def test_a_hang_keeps_its_rows():
    binary("all_reduce", RIGHT[: RIGHT.index("      262144")], "exec sleep 100")
    result = bench_here(*SWEEP, "--ranks", 2, "--timeout", 2, expect=1)
    assert result["cases"][0]["status"] == "timed_out"
    assert len(result["benchmarks"][0]["rows"]) == 2


def test_a_binary_without_mpi_under_a_launcher_is_separate_jobs():
    binary("all_reduce", (RECORDED / "one_rank.log").read_text())
    result = bench_here(*SWEEP, "--ranks", 2, "--launcher", "mpich", expect=1)
    assert result["findings"][0]["code"] == "separate_jobs"


def test_debug_lines_go_to_a_file_of_their_own():
    binary("all_reduce", RIGHT, 'echo "$NCCL_DEBUG" > "$NCCL_DEBUG_FILE"')
    bench_here(*SWEEP, "--ranks", 2, "--env", "NCCL_DEBUG=INFO")
    [file] = Path("run/logs").glob("*/*%h.%p*")
    assert file.read_text() == "INFO\n"


def test_a_flag_that_the_build_lacks_is_refused():
    binary("all_reduce", RIGHT)
    refused = in_process("bench", *SWEEP, "--ranks", 2, "--cycles", 2, expect=2)
    assert "has no --run_cycles; rebuild it, or drop --cycles" in refused.stderr


def test_without_a_gpu_no_other_engine_is_offered():
    binary("all_reduce", RIGHT)
    refused = in_process("bench", *SWEEP, expect=2).stderr
    assert ("no GPU is visible" in refused, "--engine" in refused) == (True, False)


def test_the_launcher_matches_the_mpi_of_the_binary(monkeypatch):
    program("mpirun.openmpi", "openmpi-bin")
    source = ROOT / "tests" / "bench" / "native" / "empty.cpp"
    folder = compiled("all_reduce_perf", [source], "-Wl,--no-as-needed", "-l:libmpi.so.40").parent
    monkeypatch.setenv("NUM_GPUS", "4")

    def planned(*more, **options):
        return in_process("bench", "--bin-dir", folder, "--dry-run", *more, **options)

    assert "-n 4 --oversubscribe" in planned().stdout
    assert "--ngpus 1 " in planned().stdout
    assert "--ngpus 4 " in planned("--launcher", "local").stdout
    assert "NCCL_HOSTID=ringcheck-process-$OMPI_COMM_WORLD_RANK" in planned("--share-gpu").stdout
    assert "would start separate jobs" in planned("--launcher", "mpich", expect=2).stderr


@pytest.mark.parametrize(
    ("name", "family", "matches"),
    [
        ("gfx942", "gfx94X-dcgpu", True),
        ("gfx950", "gfx94X", False),
        ("gfx1100", "gfx110", False),
        ("NVIDIA H100 80GB HBM3", "h100", True),
        ("NVIDIA A100-SXM4", "A10", False),
        ("sm_90", "sm_90", True),
    ],
)
def test_gpu_families(name, family, matches):
    assert is_of_family(name, family) is matches


@pytest.mark.gpu
def test_real_nccl_tests():
    nccl = real_nccl()
    folder = os.environ.get("RINGCHECK_TEST_NCCL_TESTS") or pytest.skip(
        "no nccl-tests for this GPU"
    )
    sweep = ("--bin-dir", folder, "--min-bytes", "2K", "--max-bytes", "8K", "--iters", 2)
    shared = (*sweep, "--ranks", 2, "--share-gpu")
    result = bench(
        "all_reduce", "all_gather", "sendrecv", *shared, "--cycles", 2, "--env", "NCCL_DEBUG=INFO"
    )
    assert [(b["ranks"], b["checked"], len(b["rows"])) for b in result["benchmarks"]] == [
        (2, True, 6)
    ] * 3
    assert len(list(Path("run/logs").glob("*/nccl.*.log"))) >= 6
    assert bench(*sweep, "--launcher", "local", "--ranks", 1)["benchmarks"][0]["ranks"] == 1
    result = bench(*shared, "--library", faulty_nccl(nccl), env={"FAULT": "dropped_tail"}, expect=1)
    assert (result["benchmarks"][0]["verdict"], only_error(result)["code"]) == (
        "wrong",
        "wrong_values",
    )
