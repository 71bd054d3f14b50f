"""A private view of a site-packages folder, made of links, in which wheels hold another library."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ringcheck.library.inject.kernels import Kernels

# A build of RCCL needs the runtime that it was built with.
_RUNTIME = ("libamdhip64", "libhsa-runtime64")
_WHEEL_LIBRARIES = ("_rocm_sdk_*/lib/*", "torch/lib/*", "torch.libs/*", "nvidia/*/lib/*")
# These reach other wheels through $ORIGIN/../.., which a linked folder would lead out of the view.
_KEPT_AS_FOLDERS = ("torch/lib", "_rocm_sdk_*/lib")


def find_replacements(
    packages: Path, library: Path, file_name: str, folders: Sequence[Path]
) -> dict[Path, Path]:
    """Maps files of the wheels to the build's. It is empty if they have no copy of the library."""
    files = [path for pattern in _WHEEL_LIBRARIES for path in packages.glob(pattern)]
    replacements = {path: library for path in files if re.fullmatch(file_name, path.name)}
    for stem in _RUNTIME if replacements else ():
        if built := [path for folder in folders for path in sorted(folder.glob(f"{stem}.so*"))]:
            replacements |= {path: built[0] for path in files if path.name.startswith(f"{stem}.so")}
    return replacements


def replace_archives(replaced: Iterable[Path], kernels: Kernels) -> dict[Path, Path]:
    """Maps the wheels' kernel archives to the build's, or to nothing where it has no such one."""
    own = {archive.name: archive for archive in kernels.archives}
    theirs = (archive for file in replaced for archive in kernels.source.beside(file.parent))
    return {archive: own.get(archive.name, Path(os.devnull)) for archive in theirs}


def build_overlay(packages: Path, replacements: Mapping[Path, Path], target: Path) -> None:
    """Mirrors `packages` at `target` with links, of which some lead to the replacements."""
    kept = [path for pattern in _KEPT_AS_FOLDERS for path in packages.glob(pattern)]
    folders = {*kept, *(parent for path in (*kept, *replacements) for parent in path.parents)}

    def mirror(folder: Path, copy: Path) -> None:
        copy.mkdir(parents=True)
        for path in folder.iterdir():
            if path in folders:
                mirror(path, copy / path.name)
            else:
                (copy / path.name).symlink_to(replacements.get(path, path))

    mirror(packages, target)
