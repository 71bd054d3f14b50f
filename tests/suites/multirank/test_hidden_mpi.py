"""Suites that open their MPI at run time, so that nothing shows it beforehand."""

import os
import sys
from pathlib import Path

import pytest

from support.cli import in_process
from support.frameworks import Run, gtest_binary
from support.needs import program
from support.ranks import FIXTURES, mpi_flags, write_tests

BINDINGS = """
import atexit, ctypes, functools, os

@functools.cache
def world_size():
    mpi, size = ctypes.CDLL(os.environ["LIBMPI"], ctypes.RTLD_GLOBAL), ctypes.c_int()
    mpi.MPI_Init(None, None)
    atexit.register(mpi.MPI_Finalize)
    mpi.MPI_Comm_size(getattr(mpi, "ompi_mpi_comm_world", 0x44000000), ctypes.byref(size))
    return size.value
"""
TESTS = """
import bindings, pytest

def test_alone():
    assert bindings.world_size()

def test_pair():
    if bindings.world_size() < 2:
        pytest.skip("needs two ranks")
"""
OPEN_MPI = "libmpi.so.40"


@pytest.fixture(autouse=True)
def bindings(monkeypatch):
    """They load Open MPI, whose mpiexec is on PATH behind ringcheck's own. There is no mpi4py."""
    Path("bin").mkdir()
    Path("bin/mpiexec").symlink_to(program("mpiexec.openmpi", "openmpi-bin"))
    write_tests("site/bindings.py", BINDINGS)
    write_tests("site/mpi4py.py", "raise ImportError")
    write_tests("src/tests/test_basic.py", TESTS)
    folders = (Path(sys.executable).parent, Path("bin").absolute(), os.environ["PATH"])
    monkeypatch.setenv("PATH", ":".join(map(str, folders)))
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()))
    monkeypatch.setenv("LIBMPI", OPEN_MPI)


def on_two_ranks(*flags, **options):
    return Run("--pytest", "src/tests", "--ranks", 2, *flags, **options)


def assert_separate(run, launcher):
    assert "passed" not in run.statuses.values()
    assert run.findings["separate_jobs"]["advice"] == f"give --launcher {launcher}"


def test_the_launcher_on_path_comes_before_ringchecks_own_and_is_named():
    run = on_two_ranks()
    assert set(run.statuses.values()) == {"passed"}
    assert f"their launcher is openmpi ({Path('bin/mpiexec').absolute()})" in run.stdout


def test_the_launcher_beside_the_python_of_the_tests_comes_first(monkeypatch):
    python = mpi_flags("openmpi5")[1]
    monkeypatch.setenv("LIBMPI", str(python.parents[1] / "lib" / OPEN_MPI))
    run = on_two_ranks("--python", python)
    assert set(run.statuses.values()) == {"passed"}
    assert str(python.with_name("mpiexec")) in run.findings["launcher_guessed"]["message"]


def test_shmem_chooses_alike():
    arguments = ("shmem", "src", "basic", "logs", "--module", "bindings")
    assert "2 cases: 2 passed" in in_process(*arguments, env={"NUM_GPUS": 2}).stdout
    wrong = in_process(*arguments, "--launcher", "mpich", env={"NUM_GPUS": 2}, expect=1).stdout
    assert ("separate jobs" in wrong, "TESTS PASSED" in wrong) == (True, False)


def test_a_wrong_guess_fails_and_names_the_right_launcher(monkeypatch):
    program("mpiexec.mpich", "mpich")
    monkeypatch.setenv("LIBMPI", "libmpich.so.12")
    assert_separate(on_two_ranks(expect=1), "mpich")
    assert set(on_two_ranks("--launcher", "mpich").statuses.values()) == {"passed"}


def test_an_mpi_that_joins_does_not_vouch_for_another():
    Path("site/mpi4py.py").unlink()
    write_tests("src/tests/conftest.py", "from mpi4py import MPI")
    write_tests("site/bindings.py", BINDINGS.replace("ctypes.RTLD_GLOBAL", "os.RTLD_DEEPBIND"))
    assert_separate(on_two_ranks("--python", sys.executable, expect=1), "openmpi")


def test_pytorch_does_not_excuse_an_mpi_that_was_started(shared_object):
    torch = shared_object("libtorch_cpu.so")
    write_tests("src/tests/conftest.py", f"import ctypes; ctypes.CDLL({str(torch)!r})")
    assert "separate_jobs" in on_two_ranks("--launcher", "mpich", expect=1).findings


def test_a_gtest_that_opens_its_mpi():
    binary = gtest_binary("system", "opens_mpi", [FIXTURES / "opens_mpi.cc"], "-ldl")
    assert set(Run("--gtest", binary, "--ranks", 2).statuses.values()) == {"passed"}
    wrong = Run("--gtest", binary, "--ranks", 2, "--launcher", "mpich", expect=1)
    assert_separate(wrong, "openmpi")
