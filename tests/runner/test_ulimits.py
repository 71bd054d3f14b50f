"""A limit of the user's shell is not put down to the library."""

import pytest

from support.bench import AROUND_THE_FAULT, bench
from support.cli import read_result, ringcheck
from support.libraries import faulty_mpi
from support.ranks import mpi_flags, write_tests

WRITES_TOO_MUCH = """
import signal, pathlib
def test_dump():
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    pathlib.Path("dump").write_bytes(bytes(80 << 20))
"""


def under(limit):
    return {"prefix": ("bash", "-c", f'ulimit -c 0 {limit} && exec "$@"', "bash")}


def assert_refused(*args, kib=1000):
    done = ringcheck(*args, "--out", "run", **under(f"-f {kib}"), expect=2)
    assert "`ulimit -f` allows no file over" in done.stderr
    assert read_result("run")["verdict"] == "no_verdict"


@pytest.mark.parametrize("mpi", ["mpich", "openmpi"])
def test_shared_memory_beyond_the_file_limit(mpi):
    # Open MPI's launcher sometimes hangs on this limit, and the default would outlast the test.
    assert_refused("bench", *mpi_flags(mpi), *AROUND_THE_FAULT, "--timeout", 60)


def test_a_binary_that_the_file_limit_kills(script):
    script("bin/all_reduce_perf", "exec head -c 2000000 /dev/zero > dump")
    assert_refused("bench", "--bin-dir", "bin", "--ranks", 2)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_test_that_the_file_limit_kills(ranks):
    tests = write_tests("test_dump.py", WRITES_TOO_MUCH)
    assert_refused("test", "--pytest", tests, "--ranks", ranks, kib=64 << 10)


def test_a_limit_that_is_not_met_excuses_no_crash():
    arguments = ("--library", faulty_mpi(), *AROUND_THE_FAULT, "--env", "FAULT=crash")
    assert "rank 1 died" in bench(*arguments, **under("-f 10000000"), expect=1)["reason"]


def test_a_rank_that_runs_out_of_cpu_time_gets_the_limit_named():
    arguments = ("--library", faulty_mpi(), *AROUND_THE_FAULT, "--env", "FAULT=spin")
    findings = bench(*arguments, **under("-t 4"), expect=1)["findings"]
    [message] = [finding["message"] for finding in findings if finding["code"] == "under_ulimit"]
    assert "`ulimit -t` allows 4 s of CPU time" in message
