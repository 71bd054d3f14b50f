"""Real launches of MPI, on short histories of the example's library."""

import os
import sys
from pathlib import Path

import pytest

from support.cli import in_process, read_result
from support.histories import bisect, marks
from support.needs import ROOT, program
from support.nights import commit

RING = (ROOT / "examples" / "libring" / "src" / "ring.c").read_text()
WRONG = RING.replace("    if (reducing &&", "    in_count -= in_count > 9;\n    if (reducing &&")
SLOW = RING.replace("  free(incoming);", "  free(incoming);\n  usleep(100000);")
BUILD = "mpicc -include unistd.h -shared -fPIC ring.c -o libring.so"
BRIEF = ("--min-bytes", "1K", "--max-bytes", "1K", "--iters", "1", "--warmup-iters", "0")


@pytest.fixture(autouse=True)
def mpicc(monkeypatch):
    program("cc", "build-essential")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")


def search(sources, *work, expect=0):
    commits = [commit(**{"ring.c": source}) for source in sources]
    options = ("--library", "libring.so")
    return commits, bisect(commits[0], *options, work=work, build=BUILD, expect=expect)


def test_check_names_a_wrong_value():
    brief = ("--max-bytes", "1K", "--seconds", "0.5", "--seed", "1")
    commits, found = search([RING, "unfinished", RING, WRONG], "check", *brief)
    assert found["first_bad"] == commits[3]
    assert "all_reduce" in found["summary"]
    assert list(Path("run/logs").glob("*/repro1.c"))
    assert not list(Path("run").glob("repro*"))


def test_bench_names_a_slowdown():
    threshold = ("--tolerance", "300%", "--launches", "1")
    commits, found = search([RING, SLOW], "bench", *BRIEF, *threshold)
    assert marks(found, "confirmation") == {commits[1]: "bad"}
    assert found["culprits"][0]["ratio"] > 4
    assert "no benchmark figures" in in_process("history", "trend", expect=2).stderr


def test_a_library_that_serves_no_call_has_no_culprit():
    commits = [commit(**{"ring.c": RING, "t": f"exit {status}"}) for status in (0, 1)]
    work = ("test", "--command", "sh t")
    found = bisect(commits[0], "--library", "libring.so", work=work, build=BUILD, expect=1)
    assert found["first_bad"] is None
    assert read_result("run")["findings"][0]["code"] == "library_unused"
