"""Finds what is under test: the installed PyTorch, and the build that a pipeline has made."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from ringcheck.host.tools import NoAnswerError, probe
from ringcheck.library.find.named import resolve_library
from ringcheck.library.loader import dependency_dirs
from ringcheck.model.bench.engine_traits import gpu_engines
from ringcheck.model.errors import UsageError


class Install(Struct, frozen=True):
    missing: tuple[str, ...]
    folder: str | None = None
    version: str = ""
    git_version: str | None = None
    cuda: str | None = None
    hip: str | None = None
    has_profiler: bool = True
    links_library: bool = False  # then importing it binds NCCL's functions, called or not


def find_install(python: str, modules: Sequence[str], env: Mapping[str, str]) -> Install:
    """Asks a Python for its PyTorch, and insists on the `modules` that the tests import."""
    try:
        install = msgspec.convert(probe("torch_install", *modules, env=env, python=python), Install)
    except (NoAnswerError, msgspec.ValidationError) as error:
        raise UsageError(f"cannot ask {python} for its PyTorch: {error}; check --python") from None
    if not install.version:
        found = f"an unbuilt PyTorch in {install.folder}" if install.folder else "no PyTorch"
        raise UsageError(f"{python} has {found}; install it, or name another --python")
    if install.missing:
        command = shlex.join([python, "-m", "pip", "install", *install.missing])
        raise UsageError(f"the tests need {', '.join(install.missing)}; run: {command}")
    return install


def discover(file_or_dir: Path) -> tuple[Path, dict[str, str]]:
    """Returns the library, and its folders under the names that a pipeline's later steps use."""
    path, kind = resolve_library(file_or_dir)
    if kind not in gpu_engines():
        raise UsageError(f"--library: {path} is neither NCCL nor RCCL, and links to neither")
    folders = {f"{kind.upper()}_LIB_DIR": str(path.parent)}
    if kind == "rccl":
        rocm = [folder for folder in dependency_dirs(path) if folder.match("dist/rocm/lib")]
        folders["ROCM_LIB_DIR"] = str(rocm[0]) if rocm else ""
    return path, folders
