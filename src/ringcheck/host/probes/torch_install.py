"""Finds which PyTorch this Python has, and which of the named modules it lacks.

Importing torch is slow and may fail, so it is avoided.
"""

from __future__ import annotations

import runpy
from importlib.util import find_spec
from pathlib import Path
from typing import Any


def describe(*modules: str) -> dict[str, Any]:
    answer: dict[str, Any] = {"missing": [name for name in modules if not find_spec(name)]}
    spec = find_spec("torch")
    if spec and spec.origin:
        folder = Path(spec.origin).parent
        answer["folder"] = str(folder)
        if (folder / "version.py").is_file():  # a source tree has none until it is built
            facts = runpy.run_path(str(folder / "version.py"))
            answer["version"] = facts.get("__version__")
            answer.update({name: facts.get(name) for name in ("git_version", "cuda", "hip")})
        names = ("libtorch_cuda.so", "libtorch_hip.so")
        answer["links_library"] = any((folder / "lib" / name).exists() for name in names)
        answer["has_profiler"] = any(folder.glob("_strobelight/compile_time_profiler.*"))
    return answer
