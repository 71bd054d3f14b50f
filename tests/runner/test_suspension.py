"""Time in which a run is suspended counts towards no limit."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from support.cli import read_result, start_ringcheck, wait_until
from support.libraries import before_mpich
from support.needs import ROOT
from support.ranks import write_tests
from support.slurm import slurm_cluster

TIMEOUT = 4
RECORDED = ROOT / "tests" / "recorded" / "perf" / "one_rank.log"
# Each kind of work makes the file `waiting`, and goes on when there is a file `go`.
WAITS = """
import pathlib, time
def test_waits():
    pathlib.Path("waiting").touch()
    while not pathlib.Path("go").exists():
        time.sleep(0.02)
"""
WAITS_IN_SHELL = "touch waiting; until [ -e go ]; do sleep 0.02; done"


def engine():
    library = before_mpich("libwaiting.so", "waiting_mpi.cpp")
    return "bench", "--library", library, "--min-bytes", "4K", "--max-bytes", "4K", "--iters", 1


def pytest_on(ranks):
    return "test", "--pytest", write_tests("test_waits.py", WAITS), "--ranks", ranks


def binaries():
    path = Path(
        write_tests("bin/all_reduce_perf", f"#!/bin/sh\n{WAITS_IN_SHELL}\ncat {RECORDED}\n")
    )
    path.chmod(0o755)
    return "bench", "--bin-dir", "bin", "--ranks", 1, "--", "--minbytes", 8


def signal_family(process, number):
    root = psutil.Process(process.pid)
    for each in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            each.send_signal(number)


def signal_ringcheck(process, number):
    os.kill(process.pid, number)


def run_with_a_break(arguments, suspend, resume, *, hangs=False, **options):
    command, *rest = arguments
    with start_ringcheck(
        command, "--timeout", TIMEOUT, "--out", "run", *rest, **options
    ) as process:
        wait_until(Path("waiting").exists, 90)
        suspend(process)
        try:
            time.sleep(TIMEOUT + 1)
        finally:
            resume(process)
        if not hangs:
            time.sleep(0.3)  # for an overdue limit to strike first
            Path("go").touch()
        output = process.communicate()
    assert process.returncode == int(hangs), output
    return read_result("run")


def stop_and_continue(send):
    return lambda p: send(p, signal.SIGSTOP), lambda p: send(p, signal.SIGCONT)


@pytest.mark.parametrize(
    ("work", "send"),
    [
        (engine, signal_family),
        (binaries, signal_ringcheck),
        (lambda: pytest_on(1), signal_ringcheck),
        (lambda: pytest_on(2), signal_family),
    ],
    ids=["engine", "binaries", "test", "ranks"],
)
def test_a_healthy_run_survives_a_suspension(work, send):
    result = run_with_a_break(work(), *stop_and_continue(send))
    assert result["verdict"] == "passed"


def test_a_row_that_spans_a_suspension_is_measured_again():
    run_with_a_break(engine(), *stop_and_continue(signal_family))
    [row] = read_result("run")["benchmarks"][0]["rows"]
    assert row["out_of_place"]["time_us"] < TIMEOUT * 1e6  # less than the break itself


def test_a_hang_is_still_found_after_a_suspension():
    result = run_with_a_break(pytest_on(1), *stop_and_continue(signal_family), hangs=True)
    assert result["cases"][0]["status"] == "timed_out"


def test_slurm_suspends_the_ranks_but_not_ringcheck():
    with slurm_cluster(2) as cluster:

        def scontrol(verb):
            return lambda _: cluster.run("scontrol", verb, *cluster.jobs()).check_returncode()

        inside = cluster.inside("--nodes", 2)
        result = run_with_a_break(pytest_on(2), scontrol("suspend"), scontrol("resume"), **inside)
    assert result["verdict"] == "passed"
