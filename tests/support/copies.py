"""Copies of a small library with NCCL's names, and programs that load them in different ways."""

import shutil
from pathlib import Path

from support.build import compiled
from support.needs import ROOT

NATIVE = ROOT / "tests" / "library" / "native"
FRESH, STALE = 23007, 22809  # what ncclGetVersion and ncclAllReduce return
SHARED = ("-shared", "-fPIC")
RPATH, RUNPATH = "-Wl,--disable-new-dtags", "-Wl,--enable-new-dtags"


def library(version, *flags, name="libnccl.so.2"):
    flags = (*SHARED, f"-DVERSION={version}", f"-Wl,-soname,{name}", *flags)
    return compiled(name, [NATIVE / "library.cpp"], *flags)


def linked_caller(to, *flags, name="caller"):
    rpath = () if any("rpath" in flag for flag in flags) else (f"-Wl,-rpath,{to.parent}",)
    return compiled(name, [NATIVE / "caller.cpp"], "-DLINKED", to, *rpath, *flags)


def static_caller(*flags, name="static_caller"):
    sources = [NATIVE / "caller.cpp", NATIVE / "library.cpp"]
    return compiled(name, sources, "-DLINKED", f"-DVERSION={STALE}", *flags)


def opener(*flags):
    return compiled("opener", [NATIVE / "caller.cpp"], *flags, "-ldl")


def install(file, path):
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(file, path))
