"""The libraries that benchmark tests run on: a double of RCCL, and faulty ones."""

import os
import sys
from pathlib import Path

import pytest

from ringcheck.host.gpus.inventory import detect_gpus
from ringcheck.library.find.installed import find_installed
from ringcheck.library.find.versions import nccl_version
from support.build import compiled
from support.needs import ROOT

NATIVE = ROOT / "tests" / "bench" / "native"
_SHARED = ("-shared", "-fPIC", "-pthread")


def _linked_to(library):
    return ("-Wl,--no-as-needed", library, f"-Wl,-rpath,{Path(library).parent}")


def hip_double():
    return compiled("libamdhip64.so", [NATIVE / "hip_double.cpp"], *_SHARED)


def rccl_double(*flags):
    hip = hip_double()
    return compiled("librccl.so", [NATIVE / "rccl_double.cpp"], *_SHARED, *flags, *_linked_to(hip))


def faulty_nccl(real):
    """Does what $FAULT says, and leaves the rest to the real library."""
    name = f"{Path(real).name.partition('.')[0]}.so.9"
    return compiled(name, [NATIVE / "faulty_nccl.cpp"], *_SHARED, *_linked_to(real), "-ldl")


def before_rccl_double(source):
    """A library of one source file that leaves to the double what it does not define."""
    return compiled("librccl.so.9", [source], *_SHARED, *_linked_to(rccl_double()), "-ldl")


def real_nccl():
    """Skips without an NVIDIA GPU, also in CI."""
    if detect_gpus().vendor != "nvidia":
        pytest.skip("no NVIDIA GPU")
    return find_installed("nccl")[0]


def nccl_that_shares_a_gpu():
    """One that can put the ranks of a process on one GPU."""
    real_nccl()
    for path in find_installed("nccl"):
        if tuple(map(int, nccl_version(path, os.environ).split("."))) >= (2, 30, 3):
            return path
    return pytest.skip("no GPU with NCCL 2.30.3 or newer")


def faulty_mpi():
    """The same, in front of the MPICH that the `cpu` extra installs."""
    return before_mpich("libfaulty.so", "faulty_mpi.cpp")


def slow_mpi():
    return before_mpich("libslow.so", "slow_mpi.cpp")


def before_mpich(name, source):
    prefix = Path(sys.prefix)
    flags = (f"-I{prefix / 'include'}", *_linked_to(prefix / "lib" / "libmpi.so.12"))
    return compiled(name, [NATIVE / source], *_SHARED, *flags)
