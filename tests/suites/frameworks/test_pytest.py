import subprocess
import sys
from pathlib import Path

import pytest

from support.cli import is_alive
from support.frameworks import Run, journal, listed, noted_pids, old_python

FAULTS = """
import os, signal, subprocess, sys, time, unittest
import pytest

def note(line):
    with open(os.environ["JOURNAL"], "a") as journal:
        print(line, file=journal)

@pytest.fixture
def broken():
    raise OSError("no device")

@pytest.fixture
def dirty():
    yield
    raise OSError("leak")

@pytest.mark.parametrize("text", ["a::b", "größe ]", "-k x"])
def test_passes(text, capfd, cache):
    print(text)
    assert capfd.readouterr().out == text + "\\n"

def test_fails():
    print("said by the failing test")
    assert 1 + 1 == 3

def test_segfaults():
    print("last words")
    os.kill(os.getpid(), signal.SIGSEGV)

def test_hangs():
    note("pid %d" % os.getpid())
    print("hanging now")
    time.sleep(100)

def test_exits():
    os._exit(0)

def test_stops_pytest():
    pytest.exit("enough", returncode=0)

def test_leaves_a_daemon():
    note("pid %d" % subprocess.Popen(["sleep", "100"], start_new_session=True).pid)

def test_prints_bad_bytes():
    os.write(1, b"\\xff\\0\\x1b[31m no newline")
    raise ValueError("\\udcff")

def test_skips():
    pytest.skip("no device")

def test_set_up_fails(broken): pass
def test_tear_down_fails(dirty): pass

@pytest.mark.xfail(reason="a bug")
def test_xfails():
    assert False

class Old(unittest.TestCase):
    def test_subtests(self):
        for number in range(3):
            with self.subTest(number):
                self.assertNotEqual(number, 1)
"""


def write(**files):
    for name, text in files.items():
        Path("src").mkdir(exist_ok=True)
        Path("src", f"{name}.py").write_text(text)


@pytest.mark.parametrize("python", ["ours", "3.8 without ringcheck"])
def test_each_fault_is_charged_to_its_test_and_the_rest_runs(python):
    python = sys.executable if python == "ours" else old_python()
    write(
        test_it=FAULTS,
        test_broken="import absent_module",
        test_skipped="import pytest; pytest.importorskip('absent_module')",
    )
    before = set(Path().rglob("*"))
    run = Run("--pytest", "src", "--python", python, "-j", 1, expect=1)

    statuses = {id.removeprefix("src/test_it.py::"): status for id, status in run.statuses.items()}
    passing = [name for name in statuses if name.startswith("test_passes[")]
    failing = ["test_fails", "test_prints_bad_bytes", "test_set_up_fails", "test_tear_down_fails"]
    assert len(passing) == 3
    assert statuses == {
        **dict.fromkeys([*passing, "test_leaves_a_daemon"], "passed"),
        **dict.fromkeys([*failing, "Old::test_subtests", "src/test_broken.py"], "failed"),
        **dict.fromkeys(["test_segfaults", "test_exits", "test_stops_pytest"], "crashed"),
        **dict.fromkeys(["test_skips", "src/test_skipped.py"], "skipped"),
        "test_hangs": "timed_out",
        "test_xfails": "known_failure",
    }
    assert not run.findings
    case = {id.rpartition("::")[2]: case for id, case in run.cases.items()}
    assert case["test_fails"]["output"].startswith("said by the failing test\n")
    assert case["test_fails"]["reason"] == "assert (1 + 1) == 3"
    assert "last words" in case["test_segfaults"]["output"]
    assert "absent_module" in case["src/test_broken.py"]["reason"]
    assert "in test_hangs" in case["test_hangs"]["output"]
    assert list(map(is_alive, noted_pids())) == [False, False]
    made = {path.parts[0] for path in set(Path().rglob("*")) - before}
    assert made == {"run", "journal", "ringcheck-home"}
    again = subprocess.run(case["test_fails"]["rerun"], shell=True, capture_output=True, text=True)
    assert " 1 failed in " in again.stdout


def test_a_project_s_own_options_lose_no_result():
    Path("pytest.ini").write_text("[pytest]\naddopts = -p xdist.plugin -x -v -n 2\n")
    note = "import os\nprint('{}', file=open(os.environ['JOURNAL'], 'a'), flush=True)\n"
    write(
        test_a=note.format("a")
        + "def test_1(): assert 0\ndef test_2(): assert 0\ndef test_3(): pass",
        test_b=note.format("b") + "def test_4(): pass",
    )
    run = Run("--pytest", "src", "--filter", "*test_a.py::*", "-j", 1, expect=1)

    assert list(run.statuses.values()) == ["failed", "failed", "passed"]
    assert journal().count("b") == 1  # to list it; no batch imports it


def test_a_broken_file_is_not_filtered_away_and_is_rerun_once_mended():
    write(test_a="def test_1(): pass", test_b="def test_2(: pass")
    run = Run("--pytest", "src", "--filter", "*::test_?", expect=1)
    assert run.statuses == {"src/test_a.py::test_1": "passed", "src/test_b.py": "failed"}

    write(test_b="def test_2(): pass")
    assert listed("--rerun-failed", "run") == ["src/test_b.py::test_2"]


@pytest.mark.parametrize(
    ("conftest", "status"),
    [
        ("import absent_module", "failed"),
        ("import os\ndef pytest_runtestloop(): os._exit(0)", "crashed"),
        ("def pytest_runtestloop(): return True", "not_run"),
    ],
)
def test_a_session_that_runs_nothing_is_no_pass(conftest, status):
    only_in_batches = (
        "import sys\nif not any('-batch' in a for a in sys.argv): del pytest_runtestloop"
    )
    write(test_a="def test_1(): pass", conftest=f"{conftest}\n{only_in_batches}")
    assert list(Run("--pytest", "src", expect=1).statuses.values()) == [status]


def test_a_listing_sees_as_many_gpus_as_the_tests_will(monkeypatch):
    monkeypatch.setenv("NUM_GPUS", "4")
    write(
        test_a="import os, pytest\n"
        "count = len(os.environ['CUDA_VISIBLE_DEVICES'].split(','))\n"
        "@pytest.mark.parametrize('gpu', range(count))\n"
        "def test_on(gpu): pass"
    )
    assert list(Run("--pytest", "src", "--gpus", 2, "-j", 1).statuses.values()) == ["passed"] * 2
    assert len(listed("--pytest", "src")) == 1


def test_instant_tests_are_not_among_the_slowest():
    Path("test_naps.py").write_text(
        "import time\ndef test_naps(): time.sleep(0.02)\ndef test_instant(): pass\n"
    )
    table = Run("--pytest", "test_naps.py").stdout.partition("slowest tests")[2].split("\n\n")[0]
    assert "test_naps.py::test_naps" in table
    assert " 0.00" not in table
