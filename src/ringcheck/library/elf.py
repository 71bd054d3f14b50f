"""Looks inside a shared object without loading it."""

import platform
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ringcheck.model.errors import UsageError

_MAGIC = b"\x7fELF"
_ET_DYN = 3
_DF_1_PIE = 1 << 27
_DAMAGED = "cut short or damaged; build or copy it again"
_NOT_ELF = {
    b"!<arch>": "a static archive; name the shared library (.so) instead",
    b"version http": "a Git LFS pointer; fetch the file with `git lfs pull`",
    b"INPUT": "a linker script; name the versioned file beside it",
}


@dataclass(frozen=True)
class SharedObject:
    soname: str | None
    needed: tuple[str, ...]


def is_native_library(path: Path) -> bool:
    """A quick look at the header: is it a shared object for this machine?"""
    try:
        return path.is_file() and _fault_in_header(path) is None
    except OSError:
        return False


def read_shared_object(path: Path) -> SharedObject:
    """Raises UsageError unless the file is a whole shared object for this machine."""
    from elftools.elf.elffile import ELFFile

    if fault := _fault_in_header(path):
        raise UsageError(f"{path} is {fault}")
    damaged = UsageError(f"{path} is {_DAMAGED}")
    with path.open("rb") as stream:
        try:
            elf = ELFFile(stream)
            ends = (segment["p_offset"] + segment["p_filesz"] for segment in elf.iter_segments())
            if max(ends, default=0) > path.stat().st_size:
                raise damaged
            return _read_dynamic(path, elf)
        except UsageError:
            raise
        except Exception as error:  # pyelftools lets all sorts through on a damaged file
            raise damaged from error


def _read_dynamic(path: Path, elf: Any) -> SharedObject:
    dynamic = next(elf.iter_segments("PT_DYNAMIC"), None)
    if dynamic is None:
        raise UsageError(f"{path} has no dynamic section; name the library, not its debug file")
    if any(tag["d_val"] & _DF_1_PIE for tag in dynamic.iter_tags("DT_FLAGS_1")):
        raise UsageError(f"{path} is a program, not a shared library")
    return SharedObject(
        soname=next((tag.soname for tag in dynamic.iter_tags("DT_SONAME")), None),
        needed=tuple(tag.needed for tag in dynamic.iter_tags("DT_NEEDED")),
    )


def _fault_in_header(path: Path) -> str | None:
    header, native = _header(path), _header(Path("/proc/self/exe"))
    if not header.startswith(_MAGIC):
        known = (what for start, what in _NOT_ELF.items() if header.startswith(start))
        return next(known, "not a shared library (it has no ELF header)")
    if len(header) < len(native):
        return _DAMAGED
    if (header[4:6], header[18:20]) != (native[4:6], native[18:20]):  # class, byte order, machine
        return f"built for another architecture than this machine's {platform.machine()}"
    if int.from_bytes(header[16:18], sys.byteorder) != _ET_DYN:
        return "a program or an object file, not a shared library"
    return None


def _header(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(64)
