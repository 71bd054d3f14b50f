"""Finds the installed copies of NCCL, RCCL and MPI."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ringcheck.host.tools import path_list, rocm_roots, version_order
from ringcheck.library.elf import is_native_library
from ringcheck.library.interfaces import FILE_SUFFIX
from ringcheck.library.search_paths import cached_dirs, default_dirs, package_dirs, python_prefixes
from ringcheck.model.bench.engine_traits import ENGINES, EngineName

LibraryKind = EngineName

_KINDS: dict[str, LibraryKind] = {"nccl": "nccl", "rccl": "rccl", "mpi": "mpi", "mpich": "mpi"}
LIBRARY_NAME = re.compile(f"lib({'|'.join(_KINDS)}){FILE_SUFFIX}")  # not libnccl-net.so
_WHEEL_FOLDERS = {
    "nccl": ("nvidia/nccl/lib", "nvidia/cu*/lib", "torch/lib"),
    "rccl": ("_rocm_sdk_*/lib", "torch/lib"),
}
_CUDA_ROOT = Path("/usr/local/cuda")


def find_installed(kind: LibraryKind, env: Mapping[str, str] = os.environ) -> list[Path]:
    """Every installed copy, best first. A file that has several names is listed once."""
    paths = [Path(entry).absolute() for entry in re.split("[: ]", env.get("LD_PRELOAD", ""))]
    for folder in dict.fromkeys(_install_dirs(kind, env)):
        with suppress(OSError):
            paths += libraries_in(folder, (path.name for path in folder.iterdir()))
    found: dict[Path, Path] = {}
    for path in paths:
        if kind_by_name(path.name) == kind and is_native_library(path):
            found.setdefault(path.resolve(), path)
    return list(found.values())


def _install_dirs(kind: LibraryKind, env: Mapping[str, str]) -> Iterator[Path]:
    """What the user named, then what the loader would take, then what Python packages bring."""
    yield from path_list(env, "LD_LIBRARY_PATH")
    homes = path_list(env, f"{kind.upper()}_HOME")
    if on_rocm := ENGINES[kind].vendor == "amd":
        homes += path_list(env, "ROCM_PATH")
    yield from (home / name for home in homes for name in ("lib", "lib64", "build/lib", ""))
    yield from cached_dirs(f"lib{kind}")
    yield from default_dirs()
    yield Path("/usr/local/lib")
    toolkits = rocm_roots(env) if on_rocm else [*path_list(env, "CUDA_HOME"), _CUDA_ROOT]
    yield from (root / name for root in toolkits for name in ("lib", "lib64"))
    prefixes = python_prefixes(env)
    for packages in dict.fromkeys(package_dirs(prefixes, env)):
        if os.access(packages, os.R_OK | os.X_OK):
            for pattern in _WHEEL_FOLDERS.get(kind, ()):
                yield from sorted(packages.glob(pattern))
    yield from (prefix / "lib" for prefix in prefixes)


def libraries_in(
    folder: Path, names: Iterable[str], pattern: re.Pattern[str] = LIBRARY_NAME
) -> list[Path]:
    """The name that programs link against (libnccl.so.2) comes first, then the newest."""
    paths = sorted(folder / name for name in names if pattern.fullmatch(name))
    paths.sort(key=version_order, reverse=True)
    return sorted(paths, key=lambda path: path.name.count(".") != 2)


def kind_by_name(name: str) -> LibraryKind | None:
    match = LIBRARY_NAME.fullmatch(name)
    return _KINDS[match[1]] if match else None
