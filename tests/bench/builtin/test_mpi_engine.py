"""The engine on real MPI."""

import csv
import hashlib
import json
import re
import shutil
import sys
from pathlib import Path

import pytest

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
from support.cli import in_process, read_result, ringcheck
from support.libraries import faulty_mpi
from support.needs import program
from support.ranks import mpi_flags

FEW_SIZES = ("--min-bytes", 8, "--max-bytes", "1M", "--step-factor", 50, "--iters", 2)


def test_with_no_arguments_and_no_mpiexec_on_path():
    done = ringcheck("bench", env={"PATH": "/nowhere"})
    [directory] = Path("ringcheck-runs").iterdir()
    result = read_result(directory)
    assert_all_right(result, 2, ("all_reduce",))
    rows = result["benchmarks"][0]["rows"]
    assert [row["bytes"] for row in rows] == [8 << power for power in range(22)]
    cell = rows[-1]["out_of_place"]
    assert cell["algbw"] == cell["busbw"] == pytest.approx((16 << 20) / cell["time_us"] / 1e3)
    assert done.stdout.splitlines()[-1].startswith("PASSED: 22 rows on 2 ranks, all values right")
    assert "█" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr
    names = {"result.json", "events.jsonl", "junit.xml", "summary.md", "report.html", "logs"}
    assert {path.name for path in directory.iterdir()} == names
    assert (directory / result["jobs"][0]["log"]).read_text().startswith("ringcheck bench\n")
    for rank in result["jobs"][0]["ranks"]:
        [library] = rank["libraries"]
        assert library["version"].startswith("MPICH")
        assert library["sha256"] == hashlib.sha256(Path(library["path"]).read_bytes()).hexdigest()


def test_a_whole_matrix_runs_in_one_launch():
    two_sizes = ("--max-bytes", "20K", "--step-factor", 2500, "--iters", 1, "--warmup-iters", 0)
    result = bench_here("all", "--dtype", "all", "--op", "all", "--ranks", 3, *two_sizes)
    assert_all_right(result, 3)
    assert len(result["jobs"]) == 1
    cases = {case["id"]: (case["status"], case["reason"]) for case in result["cases"]}
    assert cases["all_reduce_half_sum"] == ("skipped", "MPI has no half type")
    assert cases["reduce_float_avg"] == ("skipped", "MPI has no avg operation")
    assert sum(status == "passed" for status, _ in cases.values()) == 8 * (3 * 4 + 6)


def test_open_mpi_gets_its_own_library():
    program("mpirun.openmpi", "openmpi-bin")
    Path("hosts").write_text("localhost slots=2\n")
    result = bench_here(
        "all", "--launcher", "openmpi", "--hostfile", "hosts", "--cycles", 2, *FEW_SIZES
    )
    assert_all_right(result, 2)
    assert result["benchmarks"][0]["library_version"].startswith("Open MPI")
    assert [row["cycle"] for row in result["benchmarks"][0]["rows"]] == [0] * 4 + [1] * 4


def test_debians_mpich_runs_though_mpi4py_knows_it_by_another_name():
    program("mpiexec.mpich", "mpich")
    library = next(Path("/usr/lib").glob("*/libmpich.so.12"))
    result = bench_here("--library", library, *FEW_SIZES)
    assert_all_right(result, 2, ("all_reduce",))
    used = {each["path"] for rank in result["jobs"][0]["ranks"] for each in rank["libraries"]}
    assert used == {str(library.resolve())}
    jobs = json.loads(ringcheck("doctor", "--json", "--library", library).stdout)["jobs"]
    assert [job["ready"] for job in jobs if job["id"] == "bench_mpi"] == [True]


def test_a_named_open_mpi_gets_the_launcher_beside_it():
    prefix = mpi_flags("openmpi5")[1].parents[1]
    result = bench_here("--library", prefix / "lib/libmpi.so.40", *FEW_SIZES)
    assert result["benchmarks"][0]["library_version"].startswith("Open MPI v5")
    assert f"{prefix}/bin/mpiexec " in Path("run", result["jobs"][0]["log"]).read_text()


def test_an_mpi_that_does_not_load_is_not_put_down_to_mpi4py(shared_object):
    needed = shared_object("elsewhere/libneeded.so")
    flags = ("-Wl,--no-as-needed", f"-L{needed.parent}", "-lneeded")
    refusal = in_process("bench", "--library", shared_object("libmpich.so.12", *flags), expect=2)
    assert "libneeded.so" in refusal.stderr
    assert "put what it needs on LD_LIBRARY_PATH" in refusal.stderr


@pytest.mark.parametrize("fault", WRONG_VALUES)
def test_a_faulty_library_is_caught(fault):
    result = bench_here(
        "--library", faulty_mpi(), *AROUND_THE_FAULT, "--env", f"FAULT={fault}", expect=1
    )
    assert_caught(result, fault)


@pytest.mark.parametrize(("fault", "words"), [*HIDDEN_FAULTS.items(), ("whole_numbers", ".0 for ")])
def test_a_fault_that_a_last_call_with_whole_numbers_would_hide_is_caught(fault, words):
    arguments = ("--library", faulty_mpi(), *AROUND_THE_FAULT, "--env", f"FAULT={fault}")
    assert_harm_named(bench_here(*arguments, expect=1), words)


@pytest.mark.parametrize("launcher", ["mpich", "openmpi"])
def test_another_root_misaligned_buffers_and_uneven_counts(launcher):
    program("mpirun.openmpi", "openmpi-bin")
    options = ("--root", 2, "--misalign", 3, "--ranks", 3, "--launcher", launcher)
    result = bench_here("all", "alltoallv", "--dtype", "int8,double", *options, *FEW_SIZES)
    assert_all_right(result, 3, (*NINE, "alltoallv"))
    rooted = {each["collective"] for each in result["benchmarks"] if each["timing"]["root"] == 2}
    assert rooted == {"broadcast", "reduce", "gather", "scatter"}


def test_the_spread_of_single_calls_names_the_slowest_rank():
    one_size = ("--min-bytes", "4K", "--max-bytes", "4K", "--iters", 1, "--spread", 5)
    late = ("--library", faulty_mpi(), "--env", "FAULT=lingers")
    done = in_process("bench", *one_size, *late, "--out", "run")
    spread = read_result("run")["benchmarks"][0]["rows"][0]["spread"]
    assert (spread["calls"], spread["slowest_ranks"]) == (5, [1])
    assert 50_000 <= spread["median_us"] <= spread["p99_us"] == spread["worst_us"]
    assert re.search(r"p99 us +worst us +slowest\n *4 KiB +5 .* rank 1\n", done.stdout)
    assert "<td>rank 1" in Path("run/report.html").read_text()
    [row] = csv.DictReader(ringcheck("report", "run", "--format", "csv").stdout.splitlines())
    assert (row["spread_calls"], row["spread_slowest_ranks"]) == ("5", "1")


def test_a_fixed_step():
    result = bench_here("--min-bytes", "1K", "--max-bytes", "4K", "--step-bytes", 1500)
    assert [row["bytes"] for row in result["benchmarks"][0]["rows"]] == [1024, 2524, 4024]


def test_one_rank_claims_no_bus_bandwidth():
    reason = bench_here("broadcast", "--ranks", 1, *FEW_SIZES)["reason"]
    assert "no link measured, only copies within one memory at up to" in reason
    assert "bus bandwidth" not in reason


@pytest.mark.parametrize(
    ("arguments", "refusal"),
    [
        (("--root", 2), "--root 2 is not among 2 ranks"),
        (("--buffers", "registered"), "--buffers needs GPUs"),
        (("--step-bytes", 1), "--step-bytes gives over 100,000 sizes"),
        (("--step-bytes", "1M", "--step-factor", 4), "give one of them"),
    ],
)
def test_what_cannot_be_measured_is_refused(arguments, refusal):
    assert refusal in in_process("bench", *arguments, expect=2).stderr


@pytest.mark.parametrize(
    ("fault", "code"),
    [("crash", "rank_died"), ("exit", "rank_died"), ("hang", "hang"), ("stop", "hang")],
)
def test_a_fallen_rank_is_named_and_the_rest_accounted_for(fault, code):
    arguments = ("all_reduce", "gather", "--library", faulty_mpi(), *AROUND_THE_FAULT)
    result = bench_here(*arguments, *HANG_TIMEOUT, env={"FAULT": fault}, expect=1)
    assert_rank_named(result, code)
    assert result["cases"][1]["status"] == "not_run"
    assert (result["benchmarks"][1]["verdict"], result["benchmarks"][1]["rows"]) == ("failed", [])


def test_a_rank_that_spins_is_told_from_the_others_by_its_stack():
    program("gdb", "gdb")  # py-spy alone fails on some builds of Python
    arguments = ("--library", faulty_mpi(), "--ranks", 3, *AROUND_THE_FAULT, *HANG_TIMEOUT)
    assert_rank_named(bench_here(*arguments, env={"FAULT": "spin"}, expect=1), "hang")
    [stacks] = Path("run/logs").glob("*/stacks.txt")
    odd, usual = stacks.read_text().strip().split("\n\n")
    assert odd.startswith("rank 1:\n  (all_reduce_float_sum at 4 KiB, calling the library)")
    assert ("maybe_fall" in odd, "maybe_fall" in usual) == (True, False)
    assert usual.startswith("ranks 0, 2:")


def test_mpi_is_not_slowed_by_asking_for_multiple_threads():
    arguments = ("--library", faulty_mpi(), *AROUND_THE_FAULT, "--env", "FAULT=refuses_threads")
    assert_all_right(bench_here(*arguments), 2, ("all_reduce",))
    asked = bench_here(*arguments, "--env", "MPI4PY_RC_THREAD_LEVEL=multiple", expect=1)
    assert only_error(asked)["code"] == "wrong_values"


def test_a_library_that_serves_no_call_does_not_pass():
    library = Path("with space", "libfaulty.so")
    library.parent.mkdir()
    shutil.copy(faulty_mpi(), library)
    assert (
        only_error(bench_here("gather", "--library", library, expect=1))["code"] == "wrong_library"
    )
    result = bench_here("gather", "all_reduce", "--library", library, *FEW_SIZES)
    assert [finding["code"] for finding in result["findings"]] == ["partial_library"]


def test_the_launcher_of_another_mpi_fails():
    program("mpirun.openmpi", "openmpi-bin")
    result = bench_here("--launcher", "mpich", "--env", "MPI4PY_LIBMPI=libmpi.so.40", expect=1)
    assert result["benchmarks"][0]["rows"] == []
    assert only_error(result)["code"] == "separate_jobs"


def test_fewer_ranks_than_asked_for_fail():
    program("mpirun.openmpi", "openmpi-bin")
    arguments = ("--ranks", 3, "--launcher", "openmpi", "--launcher-args", "-n 2")
    assert only_error(bench_here(*arguments, expect=1))["code"] in (
        "missing_ranks",
        "launch_failed",
    )


def test_a_launcher_that_fails_is_quoted():
    result = bench_here("--launcher-args", "--no-such-flag", expect=1)
    assert "ranks 0-1 never started" in result["reason"]
    assert "no-such-flag" in only_error(result)["evidence"]["text"]


def test_nothing_measured_is_no_verdict():
    done = ringcheck("bench", "--dtype", "bf16", "--json", expect=3)
    assert json.loads(done.stdout)["benchmarks"] == []
    result = bench_here("all_gather", "--max-bytes", 16, "--allow-empty")
    assert result["verdict"] == "no_verdict"
    assert "rounds down to 0 bytes" in result["cases"][0]["reason"]


def test_a_size_beyond_the_memory_is_refused():
    done = in_process("bench", "--max-bytes", "512T", "--out", "run", expect=2)
    assert "messages of 512 TiB do not fit" in done.stderr
    assert read_result("run")["verdict"] == "no_verdict"


def test_files_in_the_working_directory_shadow_nothing():
    Path("numpy.py").write_text("raise SystemExit(9)")
    installed = Path(sys.executable).with_name("ringcheck")
    assert ringcheck("bench", *FEW_SIZES, program=[installed]).stdout.count("PASSED") == 1
