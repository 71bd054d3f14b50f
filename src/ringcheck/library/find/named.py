"""Finds the file that --library means, and tells what it is."""

import filecmp
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ringcheck.library.elf import is_native_library, read_shared_object
from ringcheck.library.find.installed import LIBRARY_NAME, LibraryKind, kind_by_name, libraries_in
from ringcheck.library.interfaces import INTERFACES
from ringcheck.library.symbols import exported_functions
from ringcheck.model.bench.engine_traits import gpu_engines
from ringcheck.model.errors import UsageError

_SHMEMS = [interface for kind, interface in INTERFACES.items() if kind.endswith("shmem")]
_SHMEM_NAME = re.compile("|".join(interface.file_name for interface in _SHMEMS))
_MAX_LISTED = 20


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
    if not (named := list(_walk(root, _SHMEM_NAME))):
        raise UsageError(
            f"--library: no shared SHMEM library under {root}; build it first, or name the file"
        )
    return _only_one(root, named)


def _search(root: Path, kind: LibraryKind | None) -> Path:
    named = list(_walk(root, LIBRARY_NAME))
    groups: list[list[LibraryKind]] = [[kind]] if kind else [gpu_engines(), ["mpi"]]
    for kinds in groups:
        if matching := [path for path in named if kind_by_name(path.name) in kinds]:
            return _only_one(root, matching)
    names = " or ".join(f"lib{name}.so*" for kinds in groups for name in kinds)
    raise UsageError(f"--library: no {names} under {root}; build it first, or name the file")


def _only_one(root: Path, matching: list[Path]) -> Path:
    # If none can be loaded, the first one's fault is the most useful thing to report.
    candidates = _distinct(filter(is_native_library, matching)) or matching[:1]
    if len(candidates) > 1:
        lines = [f"  {path}" for path in candidates[:_MAX_LISTED]]
        if len(candidates) > _MAX_LISTED:
            lines.append(f"  and {len(candidates) - _MAX_LISTED} more")
        heading = f"--library: {root} holds {len(candidates)} different libraries; name one:"
        raise UsageError("\n".join([heading, *lines]))
    return candidates[0]


def _walk(root: Path, pattern: re.Pattern[str]) -> Iterator[Path]:
    """Follows links to folders, as in Nix and Bazel trees, but not those that lead back up."""
    seen = set(root.resolve().parents)
    for folder, subfolders, names in os.walk(root, followlinks=True):
        real = Path(folder).resolve()
        if real in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if name != ".git")
        yield from filter(Path.is_file, libraries_in(Path(folder), names, pattern))


def _distinct(paths: Iterable[Path]) -> list[Path]:
    kept: list[Path] = []
    for path in paths:
        if not any(path.samefile(old) or filecmp.cmp(path, old, shallow=False) for old in kept):
            kept.append(path)
    return kept


def _identify(path: Path) -> LibraryKind | None:
    contents = read_shared_object(path)
    for name in (path.name, path.resolve().name, contents.soname or ""):
        if kind := kind_by_name(name):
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
    return next(filter(None, map(kind_by_name, contents.needed)), None)  # a wrapper around one
