"""Finds the library to test: an installed one, or the one that --library means."""

import filecmp
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal

from ringcheck.host.elf import is_native_library, read_shared_object
from ringcheck.host.interfaces import FILE_SUFFIX, INTERFACES
from ringcheck.host.search_paths import cached_dirs, default_dirs, package_dirs, python_prefixes
from ringcheck.host.symbols import exported_functions
from ringcheck.host.tools import path_list, rocm_roots, version_order
from ringcheck.model.errors import UsageError

LibraryKind = Literal["nccl", "rccl", "mpi"]

_KINDS: dict[str, LibraryKind] = {"nccl": "nccl", "rccl": "rccl", "mpi": "mpi", "mpich": "mpi"}
_NAME = re.compile(f"lib({'|'.join(_KINDS)}){FILE_SUFFIX}")  # not plugins, such as libnccl-net.so
_SHMEMS = [interface for kind, interface in INTERFACES.items() if kind.endswith("shmem")]
_SHMEM_NAME = re.compile("|".join(interface.file_name for interface in _SHMEMS))
_WHEEL_FOLDERS = {
    "nccl": ("nvidia/nccl/lib", "nvidia/cu*/lib", "torch/lib"),
    "rccl": ("_rocm_sdk_*/lib", "torch/lib"),
}
_CUDA_ROOT = Path("/usr/local/cuda")
_MOST_LISTED = 20


def find_installed(kind: LibraryKind, env: Mapping[str, str] = os.environ) -> list[Path]:
    """Every installed copy, best first. A file that has several names is listed once."""
    paths = [Path(entry).absolute() for entry in re.split("[: ]", env.get("LD_PRELOAD", ""))]
    for folder in dict.fromkeys(_install_dirs(kind, env)):
        paths += _libraries_in(folder, _names_in(folder))
    found: dict[Path, Path] = {}
    for path in paths:
        if _kind_by_name(path.name) == kind and is_native_library(path):
            found.setdefault(path.resolve(), path)
    return list(found.values())


def resolve_library(
    file_or_dir: Path, kind: LibraryKind | None = None
) -> tuple[Path, LibraryKind | None]:
    """The file that --library means, and what it is. `kind` narrows the search of a folder."""
    path = Path(os.path.expanduser(file_or_dir)).absolute()  # noqa: PTH111 (never raises)
    if path.is_dir():
        path = _search(path, kind)
    elif not path.is_file():
        if path.exists():
            fault = "is neither a file nor a folder"
        else:
            fault = "is a broken link" if path.is_symlink() else "does not exist"
        raise UsageError(f"--library: {path} {fault}; name a shared library or a folder with one")
    return path, _identify(path)


def resolve_shmem(file_or_dir: Path) -> Path:
    """Of a folder, its SHMEM library, and not the MPI or RCCL that lies beside it."""
    root = file_or_dir.absolute()
    if not root.is_dir():
        return file_or_dir
    if not (named := [path for path in _walk(root, _SHMEM_NAME) if path.is_file()]):
        raise UsageError(
            f"--library: no shared SHMEM library under {root}; build it first, or name the file"
        )
    return _only_one(root, named)


def dependency_dirs(library: Path) -> list[Path]:
    """The folders that a rank needs on LD_LIBRARY_PATH to load this library."""
    system = {folder.resolve() for folder in default_dirs()}
    own = [library.absolute().parent, library.resolve().parent]
    folders: dict[Path, Path] = {}
    for folder in [*own, *_rocm_beside(own[0])]:
        if folder.resolve() not in system:
            folders.setdefault(folder.resolve(), folder)
    return list(folders.values())


def _rocm_beside(folder: Path) -> list[Path]:
    """TheRock builds comm-libs/rccl/stage/lib, and gathers what that needs in dist/rocm/lib."""
    for ancestor in [folder, *folder.parents][:6]:
        if os.path.isdir(rocm := ancestor / "dist/rocm/lib"):  # noqa: PTH112 (never raises)
            return [rocm, *filter(Path.is_dir, [rocm / "rocm_sysdeps/lib"])]
    return []


def _install_dirs(kind: LibraryKind, env: Mapping[str, str]) -> Iterator[Path]:
    """What the user named, then what the loader would take, then what Python packages bring."""
    yield from path_list(env, "LD_LIBRARY_PATH")
    homes = path_list(env, f"{kind.upper()}_HOME")
    if kind == "rccl":
        homes += path_list(env, "ROCM_PATH")
    yield from (home / name for home in homes for name in ("lib", "lib64", "build/lib", ""))
    yield from cached_dirs(f"lib{kind}")
    yield from default_dirs()
    yield Path("/usr/local/lib")
    toolkits = rocm_roots(env) if kind == "rccl" else [*path_list(env, "CUDA_HOME"), _CUDA_ROOT]
    yield from (root / name for root in toolkits for name in ("lib", "lib64"))
    prefixes = python_prefixes(env)
    for packages in dict.fromkeys(package_dirs(prefixes, env)):
        if os.access(packages, os.R_OK | os.X_OK):
            for pattern in _WHEEL_FOLDERS.get(kind, ()):
                yield from sorted(packages.glob(pattern))
    yield from (prefix / "lib" for prefix in prefixes)


def _names_in(folder: Path) -> list[str]:
    try:
        return [path.name for path in folder.iterdir()]
    except OSError:
        return []


def _libraries_in(
    folder: Path, names: Iterable[str], pattern: re.Pattern[str] = _NAME
) -> list[Path]:
    """The name that programs link against (libnccl.so.2) comes first, then the newest."""
    paths = sorted(folder / name for name in names if pattern.fullmatch(name))
    paths.sort(key=version_order, reverse=True)
    return sorted(paths, key=lambda path: path.name.count(".") != 2)


def _search(root: Path, kind: LibraryKind | None) -> Path:
    named = [path for path in _walk(root, _NAME) if path.is_file()]
    groups = [{kind}] if kind else [{"nccl", "rccl"}, {"mpi"}]
    for kinds in groups:
        if matching := [path for path in named if _kind_by_name(path.name) in kinds]:
            break
    else:
        names = " or ".join(f"lib{name}.so*" for kinds in groups for name in sorted(kinds))
        raise UsageError(f"--library: no {names} under {root}; build it first, or name the file")
    return _only_one(root, matching)


def _only_one(root: Path, matching: list[Path]) -> Path:
    # If none can be loaded, the first one's fault is the most useful thing to report.
    candidates = _distinct(filter(is_native_library, matching)) or matching[:1]
    if len(candidates) > 1:
        lines = [f"  {path}" for path in candidates[:_MOST_LISTED]]
        if len(candidates) > _MOST_LISTED:
            lines.append(f"  and {len(candidates) - _MOST_LISTED} more")
        heading = f"--library: {root} holds {len(candidates)} different libraries; name one:"
        raise UsageError("\n".join([heading, *lines]))
    return candidates[0]


def _walk(root: Path, pattern: re.Pattern[str]) -> Iterator[Path]:
    """Follows links to folders, as in Nix and Bazel trees, but not those that lead back up."""
    top = root.resolve()
    seen = set(top.parents)
    for folder, subfolders, names in os.walk(root, followlinks=True):
        real = Path(folder).resolve()
        if real in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if name != ".git")
        yield from _libraries_in(Path(folder), names, pattern)


def _distinct(paths: Iterable[Path]) -> list[Path]:
    kept: list[Path] = []
    for path in paths:
        if not any(path.samefile(old) or filecmp.cmp(path, old, shallow=False) for old in kept):
            kept.append(path)
    return kept


def _kind_by_name(name: str) -> LibraryKind | None:
    match = _NAME.fullmatch(name)
    return _KINDS[match[1]] if match else None


def _identify(path: Path) -> LibraryKind | None:
    contents = read_shared_object(path)
    for name in (path.name, path.resolve().name, contents.soname or ""):
        if kind := _kind_by_name(name):
            return kind
    nccl, mpi = INTERFACES["nccl"].hallmark, INTERFACES["mpi"].hallmark
    defined = exported_functions(path, (nccl, mpi))
    if nccl in defined:  # RCCL keeps NCCL's names
        on_rocm = any(name.startswith(("libamdhip64", "librccl")) for name in contents.needed)
        return "rccl" if on_rocm else "nccl"
    if mpi in defined:
        return "mpi"
    if any(exported_functions(path, shmem.prefixes) for shmem in _SHMEMS):
        return None  # it links to MPI or NCCL as their user, not as a wrapper
    return next(filter(None, map(_kind_by_name, contents.needed)), None)  # a wrapper around one
