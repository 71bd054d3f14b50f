"""The programs that users name for running their suites."""

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path


def program_path(name: str, base: Path = Path()) -> str:
    """Makes a path absolute, from `base`. A bare name stays, to be looked up on PATH."""
    return str((base / Path(name).expanduser()).absolute()) if "/" in name else name


def choose_python(name: str | None, base: Path = Path()) -> str:
    """Returns the named Python, else the active one, else ours if it has pytest, else PATH's."""
    if name:
        return program_path(name, base)
    if os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX") or not find_spec("pytest"):
        return shutil.which("python3") or sys.executable
    return sys.executable
