"""--library as the commands offer it."""

import hashlib
import shlex
import subprocess
from pathlib import Path

import pytest

from support.bench import bench, bench_here, only_error
from support.cli import in_process, read_result
from support.copies import FRESH, RPATH, STALE, install, library, linked_caller, static_caller
from support.libraries import faulty_mpi
from support.needs import ROOT, program
from support.slurm import slurm_cluster

TABLE = (ROOT / "tests" / "recorded" / "perf" / "wrong.log").read_text()
TABLE = TABLE.partition("\n .. vm")[0].replace("       6", "       0").replace("8 FAILED", "0 OK")
SWEEP = ("--bin-dir", "bin", "--min-bytes", "4K", "--max-bytes", "2M", "--step-factor", 8)


def pytest_file(body):
    Path("test_it.py").write_text(f"import subprocess\ndef test_it():\n    {body}\n")
    return "--pytest", "test_it.py"


def ctest_folder(*argv):
    """Much quicker to start than pytest."""
    program("ctest", "cmake")
    Path("build").mkdir()
    words = " ".join(f"[[{word}]]" for word in argv)
    Path("build/CTestTestfile.cmake").write_text(f"add_test(it {words})")
    return "--ctest", "build"


def run_test(*args, expect=0):
    done = in_process("test", *args, "--out", "run", expect=expect)
    return done.stdout, read_result("run")


def bench_on(caller, *args, run=bench_here, **options):
    """With a binary that runs the caller on each rank, then prints a right table."""
    script = Path("bin/all_reduce_perf")
    script.parent.mkdir(exist_ok=True)
    table = f'[ "$SLURM_PROCID" = 1 ] || printf %s {shlex.quote(TABLE)}'
    script.write_text(f"#!/bin/sh\n{caller} >/dev/null\n{table}\n")
    script.chmod(0o755)
    return run(*SWEEP, "--ranks", 2, "--library", library(FRESH), *args, **options)


def test_a_process_that_a_test_spawns_is_proven_in_every_report():
    caller, fresh = linked_caller(library(STALE), RPATH), library(FRESH)
    suite = pytest_file(f"assert b'{FRESH}' in subprocess.check_output(['{caller}'])")
    stdout, result = run_test(*suite, "--library", fresh.parent)
    digest = hashlib.sha256(fresh.read_bytes()).hexdigest()
    [rank] = result["jobs"][-1]["ranks"]
    assert rank["libraries"] == [{"path": str(fresh), "sha256": digest, "version": "NCCL 2.30.7"}]
    assert f"library {fresh} (NCCL 2.30.7, sha256 {digest[:12]}" in stdout
    for report in ("summary.md", "report.html"):
        assert digest in Path("run", report).read_text()


def test_a_replay_uses_the_library():
    caller = linked_caller(library(STALE), RPATH)
    run_test(*ctest_folder("sh", "-c", f"{caller} | grep {FRESH}"), "--library", library(FRESH))
    in_process("test", "--replay", "run")  # it would fail on the stale copy


def test_passing_tests_on_the_wrong_copy_fail_the_run():
    suite = ctest_folder(linked_caller(library(STALE), RPATH))
    _, result = run_test(*suite, "--library", library(FRESH), "--inject", "none", expect=1)
    assert [case["status"] for case in result["cases"]] == ["passed"]
    assert only_error(result)["code"] == "wrong_library"
    assert str(library(STALE)) in result["reason"]


def test_tests_that_never_use_the_library_do_not_pass():
    _, result = run_test(*ctest_folder("true"), "--library", library(FRESH), expect=1)
    assert only_error(result)["code"] == "library_unused"


def test_the_rerun_line_of_a_failure_uses_the_library():
    suite = ctest_folder("sh", "-c", f"{linked_caller(library(STALE))}; false")
    _, result = run_test(*suite, "--library", library(FRESH), expect=1)
    again = subprocess.run(result["cases"][0]["rerun"], shell=True, capture_output=True, text=True)
    assert f"served by {FRESH}" in again.stdout


def test_an_mpi_library():
    suite = pytest_file("from mpi4py import MPI; MPI.COMM_WORLD.Allreduce(b'', bytearray())")
    _, result = run_test(*suite, "--library", faulty_mpi())
    used = result["jobs"][-1]["ranks"][0]["libraries"][0]
    assert used["path"] == str(faulty_mpi())
    assert used["version"].startswith("MPICH")
    assert [finding["code"] for finding in result["findings"]] == ["partial_library"]


def test_different_candidates_are_listed_before_any_test():
    copies = [install(library(v), f"build/{v}/libnccl.so.2") for v in (FRESH, STALE)]
    refused = in_process("test", *pytest_file("pass"), "--library", "build", expect=2)
    assert all(str(copy) in refused.stderr for copy in copies)


def test_bench_proves_the_library_of_the_users_binaries():
    ranks = bench_on(linked_caller(library(STALE), RPATH))["jobs"][0]["ranks"]
    assert [(rank["rank"], rank["libraries"][0]["path"]) for rank in ranks] == [
        (0, str(library(FRESH))),
        (1, str(library(FRESH))),
    ]
    assert "statically linked" in only_error(bench_on(static_caller(), expect=1))["message"]
    result = bench_on("true", expect=1)
    assert only_error(result)["code"] == "library_unused"
    assert result["benchmarks"][0]["verdict"] == "failed"


@pytest.mark.xdist_group("slurm")
def test_a_rank_on_another_host_that_gets_another_copy_is_named():
    caller = linked_caller(library(STALE), RPATH)
    script = f'[ "$SLURM_PROCID" = 1 ] && unset LD_PRELOAD; {caller}'
    with slurm_cluster(2) as cluster:
        inside = cluster.inside("--nodes", 2)
        result = bench_on(script, "--launcher", "srun", run=bench, expect=1, **inside)
    assert f"on n2) is bound to {library(STALE)}" in only_error(result)["message"]
    used = [rank["libraries"][0]["path"] for rank in result["jobs"][0]["ranks"]]
    assert used == [str(library(FRESH)), str(library(STALE))]
