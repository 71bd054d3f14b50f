"""Runs `ringcheck check` on a faulty MPI, and builds its reproducers."""

import json
import os
import subprocess
import sys
from pathlib import Path

from support.cli import read_result, ringcheck
from support.libraries import before_mpich
from support.needs import ROOT

# MPICH 5.0 has a real fault in a large, uneven reduce-scatter in place, which would join ours.
SMALL = ("--max-bytes", "64K")


def faulty_mpi():
    return before_mpich("libfaulty.so", ROOT / "tests" / "check" / "faulty_mpi.cpp")


def check(*args, out="run", **options):
    ringcheck("check", "--out", out, *args, **options)
    return read_result(out)


def check_faulty(faults, *args, seconds=2, expect=1, **options):
    library = ("--library", faulty_mpi(), "--env", f"FAULTS={faults}", *SMALL)
    return check(*library, "--seconds", seconds, "--seed", 1, *args, expect=expect, **options)


def known(test, **more):
    entry = {"test": test, "reason": "reported", **more}
    Path("known.yaml").write_text(json.dumps({"known_failures": [entry]}))
    return "--known-failures", "known.yaml"


def summaries(result):
    return [fault["summary"] for fault in result["check"]["faults"]]


def statuses(result):
    return {case["id"]: case["status"] for case in result["cases"]}


def run_reproducer(source, ranks, faults=""):
    """Builds it as its first lines say, and runs it in front of the faulty library."""
    tools, program = Path(sys.prefix, "bin"), Path(source).with_suffix("").absolute()
    subprocess.run([tools / "mpicc", "-Wall", "-Werror", source, "-o", program], check=True)
    preload = ("env", f"LD_PRELOAD={faulty_mpi()}")
    return subprocess.run(
        [tools / "mpiexec", "-n", str(ranks), *preload, program],
        env={**os.environ, "FAULTS": faults},
        capture_output=True,
        text=True,
    )
