import sys
from pathlib import Path

import pytest

from ringcheck.host.mpi import find_mpiexec, find_mpiexecs, probe_mpi4py
from support.needs import program


@pytest.fixture
def lone_interpreter(tmp_path, monkeypatch):
    """An interpreter with no mpiexec beside it."""
    (tmp_path / "venv").mkdir()
    (tmp_path / "venv/python").symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "venv/python"))


@pytest.mark.parametrize(
    ("banner", "flavour", "version"),
    [
        ("mpiexec (OpenRTE) 4.1.6", "openmpi", "4.1.6"),
        ("mpirun (Open MPI) 5.0.9rc1", "openmpi", "5.0.9rc1"),
        ("HYDRA build details:\n    Version:      3.2.1", "mpich", "3.2.1"),
        ("Intel(R) MPI Library for Linux* OS, Version 2021.11 Build 2023", "mpich", "2021.11"),
    ],
)
def test_banners(lone_interpreter, script, banner, flavour, version):
    script("bin/mpiexec", f"echo '{banner}'")
    (found,) = find_mpiexecs({"PATH": "bin"})
    assert (found.flavour, found.version) == (flavour, version)


def test_search_starts_beside_the_interpreter_and_is_lazy(lone_interpreter, script):
    own = script("venv/mpiexec", "echo HYDRA")
    script("bin/mpiexec", "touch asked; echo 'Open MPI cannot start'; exit 1")
    site = script("bin/mpiexec.openmpi", "echo Open MPI")
    assert find_mpiexec(None, {"PATH": "bin"}).path == own
    assert not Path("asked").exists()
    assert find_mpiexec("openmpi", {"PATH": "bin"}).path == site
    assert find_mpiexec("openmpi", {}) is None


@pytest.mark.parametrize("flavour", ["openmpi", "mpich"])
def test_debians_launchers(lone_interpreter, flavour):
    real = Path(program(f"mpiexec.{flavour}", {"openmpi": "openmpi-bin"}.get(flavour, flavour)))
    found = find_mpiexec(flavour, {"PATH": str(real.parent)})
    assert found.path.samefile(real)
    assert found.version[0].isdigit()


def test_mpi4py_is_probed_without_starting_mpi():
    # With these, MPI_Init would fail for want of a process manager.
    found = probe_mpi4py({"PMI_FD": "999", "PMI_SIZE": "2", "MPI4PY_RC_INITIALIZE": "1"})
    assert (found.problem, found.flavour) == (None, "mpich")
    assert found.version == f"MPICH {find_mpiexec('mpich').version}"
    assert found.library.name.startswith("libmpi.so")


def test_mpi4py_on_open_mpi():
    program("mpiexec.openmpi", "openmpi-bin")
    assert probe_mpi4py({"MPI4PY_LIBMPI": "libmpi.so.40"}).flavour == "openmpi"


def test_mpi4py_without_a_libmpi(tmp_path):
    found = probe_mpi4py({"MPI4PY_LIBMPI": str(tmp_path)})
    assert found.flavour is None
    assert "finds no libmpi" in found.problem


@pytest.mark.parametrize(
    ("source", "problem"),
    [("raise ImportError", "not installed; pip install"), ("import os; os.abort()", "SIGABRT")],
)
def test_mpi4py_that_does_not_import(tmp_path, source, problem):
    (tmp_path / "mpi4py.py").write_text(source)
    assert problem in probe_mpi4py({"PYTHONPATH": str(tmp_path)}).problem


def test_a_probe_runs_where_python_leaves_the_folder_of_a_script_off_its_path():
    assert probe_mpi4py({"PYTHONSAFEPATH": "1"}) == probe_mpi4py()
