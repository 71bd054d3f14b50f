"""Runs at the start of every Python that has this folder on its path, 3.8 or later.

Nothing else may live here. It does what its variables ask, then runs the module that it hides.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from typing import Any

_PROFILER = "torch._strobelight.compile_time_profiler"


def _redirect_ctypes(library: str, file_name: str) -> None:
    """A call through the handle of another copy would go to that copy, despite LD_PRELOAD."""
    try:
        import _ctypes
    except ImportError:
        return
    real = _ctypes.dlopen

    def dlopen(name: Any, *flags: int) -> int:
        import re

        is_copy = name and re.fullmatch(file_name, os.fsdecode(name).rpartition("/")[2])
        return real(library if is_copy else name, *flags)

    vars(_ctypes)["dlopen"] = dlopen
    if "ctypes" in sys.modules:  # a .pth file was first
        vars(sys.modules["ctypes"])["_dlopen"] = dlopen


class StrobelightCompileTimeProfiler:
    """What PyTorch uses of it while profiling is off."""

    enabled = False


class _ProfilerShim:
    """The last finder, so it only supplies what the wheel lacks."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in (_PROFILER, _PROFILER.rpartition(".")[0]):
            return None
        loader: Any = self
        return ModuleSpec(name, loader, is_package=name != _PROFILER)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        module.StrobelightCompileTimeProfiler = StrobelightCompileTimeProfiler


def _run_hidden_module() -> None:
    here = os.path.realpath(os.path.dirname(__file__))  # noqa: PTH120 (pathlib is slow to import)
    others = [entry for entry in sys.path if os.path.realpath(entry) != here]
    spec = PathFinder.find_spec(__name__, others)
    if spec and spec.loader:
        sys.modules[__name__] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    if "RINGCHECK_CTYPES_LIBRARY" in os.environ:
        _redirect_ctypes(
            os.environ["RINGCHECK_CTYPES_LIBRARY"], os.environ["RINGCHECK_CTYPES_NAME"]
        )
    if "RINGCHECK_STROBELIGHT_SHIM" in os.environ:
        sys.meta_path.append(_ProfilerShim())
    _run_hidden_module()
