"""`ringcheck bench --against`."""

import sys
from pathlib import Path

from ringcheck import compare
from support.bench import bench, bench_here
from support.experiments import statuses
from support.libraries import faulty_mpi, slow_mpi

MPICH = Path(sys.prefix) / "lib" / "libmpi.so.12"
ONE_CALL = ("--min-bytes", "4K", "--max-bytes", "4K", "--iters", 1, "--warmup-iters", 0)


def test_a_slower_build_of_a_real_library_is_caught():
    # The plain threshold makes this hold on a busy machine too.
    flags = ("--against", MPICH, "--launches", 2, "--tolerance", "100%", *ONE_CALL)
    result = bench_here("--library", slow_mpi(), *flags, expect=1)
    assert "slower at 4 KiB" in result["reason"]
    order = [each["variant"] for each in result["benchmarks"][2:]]
    assert order == order[::-1]
    assert statuses(result)["all_reduce_float_sum"] == "failed"
    [library] = [d for d in result["comparisons"][0]["differences"] if d["name"] == "library"]
    assert "libmpi" in library["baseline"]
    assert "libslow" in library["candidate"]
    assert compare("run@baseline", "run", tolerance=1).reason == result["reason"]


def test_wrong_values_end_a_live_comparison_at_once():
    flags = ("--library", faulty_mpi(), "--against", MPICH, *ONE_CALL)
    result = bench_here(*flags, env={"FAULT": "untouched"}, expect=1)
    assert result["reason"].startswith("candidate: ")
    assert (len(result["jobs"]), result["comparisons"]) == (1, [])


def test_a_build_against_itself_gets_a_warning():
    flags = ("--against", MPICH, "--launches", 1, "--tolerance", "999999%", "--ranks", 1)
    codes = [finding["code"] for finding in bench(*flags, *ONE_CALL)["findings"]]
    assert "same_library" in codes
