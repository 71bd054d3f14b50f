"""The GPU engine on a double of RCCL and HIP, since no AMD GPU is at hand."""

import shutil
from pathlib import Path

import msgspec
import pytest

from ringcheck.model.run.result import RunResult
from ringcheck.store.series import keyed_series
from support.bench import (
    AROUND_THE_FAULT,
    HANG_TIMEOUT,
    HIDDEN_FAULTS,
    NINE,
    WRONG_VALUES,
    assert_all_right,
    assert_caught,
    assert_harm_named,
    assert_rank_named,
    bench_here,
    only_error,
)
from support.cli import in_process
from support.libraries import NATIVE, before_rccl_double, rccl_double

FEW_SIZES = ("--min-bytes", 200, "--max-bytes", "8K", "--step-factor", 32, "--iters", 2)
ONE_CALL = ("--min-bytes", 1000, "--max-bytes", 1000, "--iters", 1, "--warmup-iters", 0)


def devices(result):
    return [(rank["pid"], rank["bus_id"]) for rank in result["jobs"][0]["ranks"]]


def test_every_collective_type_and_operation(rccl):
    result = bench_here("all", "--dtype", "all", "--op", "all", "--ranks", 3, *rccl, *ONE_CALL)
    assert_all_right(result, 3)
    assert result["benchmarks"][0]["library_version"] == "RCCL 2.21.5"
    skipped = {case["id"] for case in result["cases"] if case["status"] == "skipped"}
    assert len(skipped) == 2 * (3 * 5 + 6)
    assert all("f8e" in id for id in skipped)
    unchecked = [
        b["collective"] for b in result["benchmarks"] if b["rows"][0]["in_place"]["wrong"] is None
    ]
    assert unchecked == ["alltoall", "sendrecv"]


def test_by_default_each_gpu_gets_a_process_and_the_library_is_found(rccl):
    result = bench_here(*FEW_SIZES, env={"LD_LIBRARY_PATH": rccl[1].parent})
    assert_all_right(result, 4, ("all_reduce",))
    pids, buses = zip(*devices(result), strict=True)
    assert len(set(pids)) == len(set(buses)) == 4
    assert result["benchmarks"][0]["shared_gpu"] is False


def test_one_gpu_is_shared_by_two_ranks(rccl):
    result = bench_here(*rccl, *FEW_SIZES, env={"NUM_GPUS": 1})
    assert_all_right(result, 2, ("all_reduce",))
    assert len({bus for _, bus in devices(result)}) == 1
    assert "functional check" in result["reason"]


@pytest.mark.parametrize("graphs", [0, 2])
def test_two_ranks_a_process_on_a_library_without_rooted_collectives(rccl, graphs):
    library = ("--library", rccl_double("-DWITHOUT_ROOTED"))
    result = bench_here(
        "all", *library, "--ranks-per-process", 2, "--graph-launches", graphs, *FEW_SIZES
    )
    assert_all_right(result, 4)
    pids, buses = zip(*devices(result), strict=True)
    assert (len(set(pids)), len(set(buses))) == (2, 4)


@pytest.mark.parametrize("iters", [7, 100_001])
def test_the_library_is_called_as_often_as_the_time_is_divided(iters):
    library = before_rccl_double(NATIVE / "counting_rccl.cpp")
    counts = ("--min-bytes", 8, "--max-bytes", 8, "--iters", iters, "--warmup-iters", 3)
    env = {"NUM_GPUS": 1, "CALLS_FILE": Path("calls").absolute()}
    bench_here("--library", library, "--ranks", 1, *counts, env=env)
    # In each placement a first call is checked, and one lines the ranks up. In place, one more is
    # checked if the timed calls had to share their memory.
    assert int(Path("calls").read_text()) == 3 + 2 * (1 + 1 + iters) + (iters > 1000)


def test_the_ranks_line_up_after_filling_even_the_largest_buffers():
    library, size = before_rccl_double(NATIVE / "counting_rccl.cpp"), 33 << 20
    counts = ("--min-bytes", size, "--max-bytes", size, "--iters", 1, "--warmup-iters", 0)
    env = {"NUM_GPUS": 1, "CALLS_FILE": Path("calls").absolute()}
    bench_here("--library", library, "--ranks", 1, *counts, env=env)
    # A first call, one that warms the size, a shorter one that lines the ranks up, and the timed.
    assert int(Path("calls").read_text()) == 2 * 4


def test_values_are_checked_through_the_graph(rccl):
    result = bench_here(
        *rccl,
        *ONE_CALL,
        "--graph-launches",
        1,
        env={"DOUBLE_SKIPS_GRAPHS": 1, "NUM_GPUS": 2},
        expect=1,
    )
    assert "unwritten" in result["reason"]


@pytest.mark.parametrize("fault", WRONG_VALUES)
def test_a_faulty_library_is_caught(faulty_rccl, fault):
    assert_caught(
        bench_here(*faulty_rccl, *AROUND_THE_FAULT, env={"FAULT": fault}, expect=1), fault
    )


@pytest.mark.parametrize(("fault", "words"), HIDDEN_FAULTS.items())
def test_a_fault_that_the_last_call_would_hide_is_caught(faulty_rccl, fault, words):
    result = bench_here(*faulty_rccl, *AROUND_THE_FAULT, env={"FAULT": fault}, expect=1)
    assert_harm_named(result, words)


@pytest.mark.parametrize(
    ("buffers", "flags"), [("registered", ()), ("symmetric", ()), ("plain", ("-DWITHOUT_ROOTED",))]
)
def test_another_root_misaligned_buffers_and_uneven_counts(rccl, buffers, flags):
    options = ("--root", 3, "--misalign", 1, "--buffers", buffers, "--ranks-per-process", 2)
    library = ("--library", rccl_double(*flags))
    result = bench_here("all", "alltoallv", *library, *options, "--spread", 2, *FEW_SIZES)
    assert_all_right(result, 4, (*NINE, "alltoallv"))
    assert result["benchmarks"][0]["rows"][0]["spread"]["slowest_ranks"] in ([0, 1], [2, 3])


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ((), "makes no symmetric buffers"),
        (("-DWITHOUT_ROOTED", "-DWITHOUT_OPTIONAL"), "has no nccl"),
    ],
)
def test_buffers_that_the_library_does_not_make_are_not_measured(rccl, flags, reason):
    arguments = ("--library", rccl_double(*flags), "--buffers", "symmetric", *ONE_CALL)
    result = bench_here(*arguments, env={"DOUBLE_DECLINES_WINDOWS": 1}, expect=3)
    assert reason in result["cases"][0]["reason"]


def test_each_way_of_calling_has_a_series_of_its_own(rccl):
    ways = ((), ("--root", 1), ("--misalign", 1), ("--buffers", "registered"), ("--spread", 1))
    keys = []
    for way in ways:
        bench_here("all_reduce", "reduce", "--ranks", 2, *rccl, *ONE_CALL, *way)
        result = msgspec.json.decode(Path("run/result.json").read_bytes(), type=RunResult)
        keys.append([key.id for key, _ in keyed_series(result.run, result.benchmarks)])
    same = [[own == usual for own, usual in zip(each, keys[0], strict=True)] for each in keys[1:]]
    assert same == [[True, False], [False, False], [False, False], [True, True]]


@pytest.mark.parametrize(
    ("fault", "code"), [("crash", "rank_died"), ("hang", "hang"), ("error", "rank_error")]
)
def test_a_fallen_rank_is_named(faulty_rccl, fault, code):
    result = bench_here(
        *faulty_rccl, *AROUND_THE_FAULT, *HANG_TIMEOUT, env={"FAULT": fault}, expect=1
    )
    assert_rank_named(result, code)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("fewer_ranks", "the communicator has 1 rank, not 2"),
        ("crash_at_shutdown", "rank 1 was killed by SIGSEGV in shutdown"),
        ("bad_exit", "the launch exited with status 5 after shutdown"),
    ],
)
def test_right_values_alone_are_no_pass(faulty_rccl, fault, reason):
    assert bench_here(*faulty_rccl, *ONE_CALL, env={"FAULT": fault}, expect=1)["reason"] == reason


def test_fewer_gpus_than_believed(rccl):
    finding = only_error(bench_here(*rccl, env={"DOUBLE_GPUS": 2, "NUM_GPUS": 3}, expect=1))
    assert (finding["code"], finding["ranks"]) == ("duplicate_gpu", [0, 2])


def test_little_memory_cuts_the_default_sweep_and_refuses_the_users(rccl):
    one_process = ("--ranks-per-process", 2)
    env = {"DOUBLE_FREE_BYTES": (512 << 20) + 5000, "NUM_GPUS": 2}
    result = bench_here(*rccl, "--iters", 1, *one_process, env=env)
    assert result["benchmarks"][0]["rows"][-1]["bytes"] == 2048
    assert "the sweep ends at 2 KiB" in result["findings"][0]["message"]
    refused = in_process("bench", *rccl, "--max-bytes", "4K", *one_process, env=env, expect=2)
    assert "messages of 4 KiB do not fit" in refused.stderr


def test_a_build_tree_is_searched(rccl):
    library = Path("build tree/rccl/lib/librccl.so.1")
    library.parent.mkdir(parents=True)
    shutil.copy(rccl[1], library)
    result = bench_here("--library", "build tree", "--ranks", 2, *ONE_CALL)
    assert result["jobs"][0]["ranks"][1]["libraries"][0]["path"] == str(library.resolve())


def test_a_library_that_is_too_old(rccl):
    no_time = ("--timeout", 1e-3)  # which does not hold for loading the library
    result = bench_here(*rccl, "--ranks", 2, *no_time, env={"DOUBLE_VERSION": 2804}, expect=1)
    assert "is RCCL 2.8.4; the engine needs 2.10 or newer" in result["reason"]
