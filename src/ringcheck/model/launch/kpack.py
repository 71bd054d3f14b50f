"""Finds the `.kpack` archives in which TheRock's builds keep a library's GPU kernels.

The HIP runtime searches the files in ROCM_KPACK_PATH if that is set. Otherwise it searches those in
ROCM_KPACK_PATH_PREFIX, then those that the library names, counted from its real path.

The witness imports this module, so its top level needs only the standard library.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from glob import escape, glob
from pathlib import Path
from typing import NamedTuple

PATH, PATH_PREFIX = "ROCM_KPACK_PATH", "ROCM_KPACK_PATH_PREFIX"

_ARCHITECTURE = "@GFXARCH@"
_MAGIC, _HEADER_BYTES = b"KPAK", 16  # then a version, and where the table of contents begins
_MAX_CONTENTS_BYTES = 64 << 20


class KernelSource(NamedTuple):
    """What a library's section `.rocm_kpack_ref` says."""

    key: str  # under which archives list its kernels, such as lib/librccl.so.1.0
    search_paths: list[str]  # such as ../.kpack/rccl_lib_@GFXARCH@.kpack

    def beside(self, folder: Path) -> list[Path]:
        """Returns the archives that a copy of the library in this folder names."""
        places = (os.path.normpath(folder / path) for path in self.search_paths)
        patterns = (escape(place).replace(_ARCHITECTURE, "*") for place in places)
        found = (Path(name) for each in patterns for name in sorted(glob(each)))  # noqa: PTH207
        return [path for path in found if path.is_file()]

    def is_in(self, archive: Path) -> bool:
        """Whether the archive has kernels of some build of the library, by name or by contents."""
        names = (Path(path).name.replace(_ARCHITECTURE, "*") for path in self.search_paths)
        if not os.path.isfile(archive):  # noqa: PTH113 (never raises)
            return False
        if any(fnmatchcase(archive.name, name) for name in names):
            return True
        with suppress(OSError, ValueError), archive.open("rb") as file:
            if (header := file.read(_HEADER_BYTES)).startswith(_MAGIC):
                file.seek(int.from_bytes(header[8:], "little"))
                return self.key.encode() in file.read(_MAX_CONTENTS_BYTES)
        return False

    def searched(self, library: Path, env: Mapping[str, str]) -> list[Path]:
        """Returns the real paths of the archives that may give this copy its kernels."""
        archives = listed(env, PATH) or listed(env, PATH_PREFIX) + self.beside(library.parent)
        by_name = {path.name: path for path in reversed(archives) if self.is_in(path)}
        return sorted({path.resolve() for path in by_name.values()})


def listed(env: Mapping[str, str], variable: str) -> list[Path]:
    return [Path(entry) for entry in env.get(variable, "").split(":") if entry]


def searched_archives(library: Path, env: Mapping[str, str]) -> list[Path]:
    source = read_kernel_source(real := library.resolve())
    return source.searched(real, env) if source else []


def read_kernel_source(library: Path) -> KernelSource | None:
    """Returns None for a library that holds its own kernels, or has none."""
    import msgspec
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    with suppress(OSError, ELFError, msgspec.DecodeError, LookupError), library.open("rb") as file:
        elf = ELFFile(file)
        if section := elf.get_section_by_name(".rocm_kpack_ref"):
            said = msgspec.msgpack.decode(section.data().rstrip(b"\0"), type=dict)
            return KernelSource(said["kernel_name"], said["kpack_search_paths"])
        if elf.get_section_by_name(".hip_fatbin"):
            return None
    # Such as a wrapper, or a file without section headers: TheRock's layout tells instead.
    stem = library.name.removeprefix("lib").partition(".")[0]
    usual = KernelSource(f"lib/lib{stem}.so", [f"../.kpack/{stem}_lib_{_ARCHITECTURE}.kpack"])
    return usual if usual.beside(library.parent) else None
