"""Fixtures that stand in for the tools, libraries and drivers of a machine."""

import ctypes
import shutil

import pynvml
import pytest

from ringcheck.hardware import kernel_files
from ringcheck.host.gpus import amd, nvidia
from support.build import compiled
from support.needs import ROOT
from support.sysfs import Tree

DOUBLES = ROOT / "tests" / "host" / "doubles"


@pytest.fixture
def script(tmp_path):
    """Writes a shell script that stands in for a tool."""

    def write(name, body):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{body}\n")
        path.chmod(0o755)
        return path

    return write


@pytest.fixture
def shared_object(tmp_path):
    """Puts a real library at a path, built with the macros of doubles/library.cpp."""

    def build(name, *flags):
        source = DOUBLES / "library.cpp"
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(compiled("library.so", [source], "-shared", "-fPIC", *flags), path)

    return build


@pytest.fixture
def driver_dir(tmp_path):
    """A folder with doubles of NVML and the CUDA driver."""
    source = DOUBLES / "nvidia_driver.cpp"
    double = compiled("nvidia_driver.so", [source], "-shared", "-fPIC")
    folder = tmp_path / "driver"
    folder.mkdir()
    for name in ("libnvidia-ml.so.1", "libcuda.so.1"):
        (folder / name).symlink_to(double)
    return folder


@pytest.fixture
def bare_machine(driver_dir, tmp_path, monkeypatch):
    """No driver, device node or ROCm, whatever this machine has. Gives the folder for nodes."""
    monkeypatch.setattr(pynvml, "nvmlLib", ctypes.CDLL(str(driver_dir / "libnvidia-ml.so.1")))
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
    monkeypatch.setenv("FAKE_NVML_STATUS", str(pynvml.NVML_ERROR_DRIVER_NOT_LOADED))
    nodes = tmp_path / "dev"
    nodes.mkdir()
    monkeypatch.setattr(nvidia, "_DEVICE_NODES", nodes)
    monkeypatch.setattr(amd, "_DRIVER_NODE", nodes / "kfd")
    monkeypatch.setattr(amd, "rocm_roots", lambda env: [tmp_path / "rocm"])
    return nodes


@pytest.fixture
def tree(bare_machine, tmp_path, monkeypatch):
    """An empty /sys, /proc and /dev, which this process reads in place of its own."""
    made = Tree(tmp_path / "root")
    monkeypatch.setattr(kernel_files, "ROOT", made.root)
    return made


@pytest.fixture
def trees(tmp_path, monkeypatch):
    """Returns the tree that the Python programs on a host will read, given its host name."""
    hook = tmp_path / "hook"
    hook.mkdir()
    (hook / "sitecustomize.py").write_text(
        "import os, pathlib\n"
        "from ringcheck.hardware import kernel_files\n"
        f"kernel_files.ROOT = pathlib.Path({str(tmp_path / 'roots')!r}, os.uname().nodename)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(hook), prepend=":")
    return lambda host: Tree(tmp_path / "roots" / host)
