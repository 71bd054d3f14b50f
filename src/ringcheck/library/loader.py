"""What the dynamic loader must be told to load a library."""

import os
from collections.abc import Mapping
from pathlib import Path

from ringcheck.library.search_paths import default_dirs


def loader_env(library: Path, env: Mapping[str, str]) -> dict[str, str]:
    """The change to `env` under which the library finds what it depends on."""
    folders = [*map(str, dependency_dirs(library)), env.get("LD_LIBRARY_PATH")]
    return {"LD_LIBRARY_PATH": ":".join(filter(None, folders))}


def preload_env(library: Path, env: Mapping[str, str]) -> dict[str, str]:
    """The change to `env` under which the library comes before any other."""
    # LD_PRELOAD splits on spaces; by name, the loader finds it in the folder that comes first.
    name = library.name if " " in str(library) else str(library)
    preload = ":".join(filter(None, (name, env.get("LD_PRELOAD"))))
    return {**loader_env(library, env), "LD_PRELOAD": preload}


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
