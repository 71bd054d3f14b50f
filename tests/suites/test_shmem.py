"""`ringcheck shmem` on Open MPI's OpenSHMEM."""

import shutil
import sys
from pathlib import Path

import pytest

from ringcheck.library.find.installed import find_installed
from support.cli import in_process, read_result
from support.needs import missing, python_packages
from support.ranks import write_tests

PUTS = """
import os, numpy
from shmem4py import shmem

def test_put():
    me, count = shmem.my_pe(), shmem.n_pes()
    box = shmem.zeros(1, dtype="i")
    shmem.barrier_all()
    shmem.put(box, numpy.array([me + 1], "i"), 1 - me)
    shmem.barrier_all()
    assert (count, box[0]) == (2, 2 - me)

def test_variables():
    names = "ROCSHMEM_HEAP_SIZE UCX_ROCM_IPC_SIGPOOL_MAX_ELEMS WORLD_SIZE ROCSHMEM_USE_TORCH_INIT"
    assert [os.environ[name] for name in names.split()] == ["536870912", "99", "2", "0"]
    assert os.environ["LD_LIBRARY_PATH"].split(":")[-1] == "/nowhere"
    assert os.environ["OMPI_MCA_osc"] == "ucx"
"""
FAILS = """
from shmem4py import shmem

def test_barrier():
    assert shmem.my_pe() != 1
    shmem.barrier_all()
"""
BUILDS_ITSELF = """
import zipfile

def build_wheel(folder, *_, **__):
    with zipfile.ZipFile(f"{folder}/bindings-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("bindings.py", "")
        info = "bindings-1.dist-info"
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\\nName: bindings\\nVersion: 1\\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(f"{info}/RECORD", "")
    return "bindings-1-py3-none-any.whl"
"""
USERS = {"UCX_ROCM_IPC_SIGPOOL_MAX_ELEMS": 99, "LD_LIBRARY_PATH": "/nowhere", "OMPI_MCA_osc": "ucx"}


@pytest.fixture(autouse=True)
def sources(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # idle threads spin, on cores that ranks need
    for name, value in {**USERS, "NUM_GPUS": 2}.items():
        monkeypatch.setenv(name, str(value))
    write_tests("src/tests/test_basic.py", PUTS)
    write_tests("src/tests/test_collective.py", FAILS)


def openshmem(kind, *more, **options):
    python_packages("shmem4py")
    flags = ("--module", "shmem4py", "--python", sys.executable, "--grace", 0.1, "--out", "run")
    done = in_process("shmem", "src", kind, "a/logs", *flags, *more, **options)
    return done.stdout.splitlines(), Path(f"a/logs/python_{kind}_n2.log").read_text().splitlines()


def test_a_pass_on_a_folder_s_shmem_library_though_it_links_to_the_mpi_beside_it():
    folders = (mpi.parent for mpi in find_installed("mpi"))
    installed = next((path for folder in folders for path in folder.glob("liboshmem.so.40")), None)
    Path("lib").mkdir()
    library = Path(shutil.copy(installed or missing("Open MPI has no OpenSHMEM"), "lib")).resolve()
    Path("lib/libmpi.so.40").symlink_to(installed.with_name("libmpi.so.40"))
    stdout, log = openshmem("basic", "--library", "lib")
    assert stdout[-1] == log[-1] == "PYTHON TESTS PASSED"
    assert all(words in log[0] for words in ("oshrun -n 2", "--map-by numa", "test_basic.py"))
    assert len(read_result("run")["cases"]) == 2
    ranks = read_result("run")["jobs"][-1]["ranks"]
    assert [rank["libraries"][0]["path"] for rank in ranks] == [str(library)] * 2


def test_a_failure_is_named():
    stdout, log = openshmem("all", expect=1)
    names = "python_all_n2 src/tests/test_collective.py::test_barrier"
    assert stdout[-1] == log[-1] == f"PYTHON TESTS FAILED: {names}"


def test_a_suite_that_fails_as_a_whole_is_named_once():
    stdout, log = openshmem("basic", "--launcher-args=--no-such-flag", expect=1)
    assert stdout[-1] == log[-1] == "PYTHON TESTS FAILED: python_basic_n2"


def test_too_few_gpus_is_no_verdict(monkeypatch):
    monkeypatch.setenv("NUM_GPUS", "1")
    log = Path(write_tests("logs/python_basic_n2.log", "PYTHON TESTS PASSED\n"))
    done = in_process("shmem", "src", "basic", "logs", "", expect=3)
    for text in (done.stdout, log.read_text()):
        assert "needs 2 GPUs, and this machine has 1" in text
        assert "PYTHON TESTS" not in text


def test_what_is_missing_is_named_and_no_earlier_pass_remains():
    log = Path(write_tests("logs/python_raw_n2.log", "PYTHON TESTS PASSED\n"))
    assert "test_smoke.py" in in_process("shmem", "src", "raw", "logs", expect=2).stderr
    assert not log.read_text()
    refusal = in_process("shmem", "src", "basic", "logs", expect=2).stderr
    assert "no module rocshmem4py; add --install" in refusal


def test_install(monkeypatch):
    write_tests("src/backend.py", BUILDS_ITSELF)
    system = 'requires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    write_tests("src/pyproject.toml", f"[build-system]\n{system}")
    write_tests("src/tests/test_smoke.py", "def test_import():\n    import bindings\n")
    Path("site").mkdir()
    for name, value in {"PIP_TARGET": "site", "PIP_NO_INDEX": "1", "PYTHONPATH": "site"}.items():
        monkeypatch.setenv(name, value)
    flags = ("--module", "bindings", "--install", "--python", sys.executable, "--ranks", 1)
    done = in_process("shmem", "src", "raw", "logs", *flags)
    assert done.stdout.endswith("PYTHON TESTS PASSED\n")
