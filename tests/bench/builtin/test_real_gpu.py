"""The engine on a real NVIDIA GPU with real NCCL."""

import hashlib
import os
from pathlib import Path

import pytest

from ringcheck.library.find.versions import nccl_version
from support.bench import (
    AROUND_THE_FAULT,
    HIDDEN_FAULTS,
    NINE,
    WRONG_VALUES,
    assert_all_right,
    assert_caught,
    assert_harm_named,
    assert_rank_named,
    bench,
)
from support.cli import ringcheck
from support.libraries import faulty_nccl, nccl_that_shares_a_gpu, real_nccl
from support.needs import program

pytestmark = pytest.mark.gpu

SHARED = ("--share-gpu", "--ranks")
FEW_SIZES = ("--min-bytes", "1K", "--max-bytes", "4M", "--step-factor", 64, "--iters", 2)


@pytest.fixture(autouse=True)
def nccl():
    return real_nccl()


def test_default_run_names_the_library(nccl):
    result = bench()
    assert_all_right(result, max(2, len(result["run"]["machine"]["gpus"])), ("all_reduce",))
    [library] = result["jobs"][0]["ranks"][1]["libraries"]
    assert library["path"] == str(nccl.resolve())
    assert library["sha256"] == hashlib.sha256(nccl.read_bytes()).hexdigest()
    assert library["version"] == f"NCCL {nccl_version(nccl, os.environ)}"


@pytest.mark.parametrize("ranks", [2, 3])
def test_all_nine_collectives(ranks):
    result = bench("all", *SHARED, ranks, *FEW_SIZES)
    assert_all_right(result, ranks)
    assert all(benchmark["shared_gpu"] for benchmark in result["benchmarks"])


def test_every_type_and_operation():
    ranks = 3  # averages are then rounded
    one_call = ("--min-bytes", "300K", "--max-bytes", "300K", "--iters", 1, "--warmup-iters", 0)
    result = bench("all_reduce", "--dtype", "all", "--op", "all", *SHARED, ranks, *one_call)
    assert_all_right(result, ranks, ("all_reduce",))
    assert sum(case["status"] == "passed" for case in result["cases"]) >= 50


def test_graph_replay():
    assert_all_right(bench("all", *SHARED, 2, *FEW_SIZES, "--graph-launches", 2), 2)


def test_ranks_of_one_process_share_a_gpu():
    new = nccl_that_shares_a_gpu()
    for more in ((), ("--graph-launches", 2)):
        together = (*SHARED, 4, "--ranks-per-process", 4, "--library", new)
        assert_all_right(bench("all", *together, *FEW_SIZES, *more), 4)
    assert_all_right(bench("all", *SHARED, 2, "--library", new, *FEW_SIZES), 2)


@pytest.mark.parametrize("fault", WRONG_VALUES)
def test_a_faulty_library_is_caught(nccl, fault):
    arguments = ("--library", faulty_nccl(nccl), *SHARED, 2, *AROUND_THE_FAULT)
    assert_caught(bench(*arguments, env={"FAULT": fault}, expect=1), fault)


@pytest.mark.parametrize(("fault", "words"), HIDDEN_FAULTS.items())
def test_a_fault_that_the_last_call_would_hide_is_caught(nccl, fault, words):
    arguments = ("--library", faulty_nccl(nccl), *SHARED, 2, *AROUND_THE_FAULT)
    assert_harm_named(bench(*arguments, env={"FAULT": fault}, expect=1), words)


@pytest.mark.parametrize("buffers", ["plain", "registered", "symmetric"])
def test_another_root_misaligned_buffers_and_uneven_counts(buffers):
    together = (*SHARED, 3, "--ranks-per-process", 3, "--library", nccl_that_shares_a_gpu())
    options = ("--root", 2, "--misalign", 1, "--buffers", buffers, "--spread", 3)
    assert_all_right(
        bench("all", "alltoallv", *together, *options, *FEW_SIZES), 3, (*NINE, "alltoallv")
    )


@pytest.mark.parametrize(("fault", "code"), [("crash", "rank_died"), ("hang", "hang")])
def test_a_fallen_rank_is_named(nccl, fault, code):
    arguments = ("--library", faulty_nccl(nccl), *SHARED, 2, *AROUND_THE_FAULT, "--timeout", 15)
    assert_rank_named(bench(*arguments, env={"FAULT": fault}, expect=1), code)


def test_a_stopped_rank_is_named_by_nccl_itself(nccl):
    arguments = ("--library", faulty_nccl(nccl), *SHARED, 3, *AROUND_THE_FAULT, "--timeout", 10)
    findings = bench(*arguments, env={"FAULT": "stop"}, expect=1)["findings"]
    named = {finding["code"]: finding["ranks"] for finding in findings}
    assert named["hang"] == named["rank_unresponsive"] == [1]
    [report] = Path("run/logs").glob("*/ras.txt")
    assert "Rank 1 -- GPU 0" in report.read_text()


def test_a_size_beyond_the_memory_is_refused():
    refused = ringcheck("bench", "--ranks", 1, "--max-bytes", "1T", expect=2)
    assert "of GPU memory free" in refused.stderr


def test_under_open_mpi():
    program("mpirun.openmpi", "openmpi-bin")
    result = bench(*SHARED, 2, *FEW_SIZES, "--launcher", "openmpi")
    assert_all_right(result, 2, ("all_reduce",))
