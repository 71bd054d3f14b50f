"""Writes a shared object without code that makes one name stand for another library.

Before the loader looks at the disk, it compares what is asked for with the SONAME of each loaded
object, and a SONAME may be a whole path. So with an alias preloaded, `dlopen("/a/libnccl.so.2")`
returns the alias, and `dlsym` on that handle goes on to the one library that the alias needs.
"""

import os
import re
import struct
from collections.abc import Container, Iterable, Mapping
from pathlib import Path

from ringcheck.library.find.installed import LibraryKind, find_installed
from ringcheck.library.interfaces import INTERFACES
from ringcheck.library.symbols import strings_with

_HEADER, _SEGMENT = struct.Struct("=16sHHIQQQIHHHHHH"), struct.Struct("=IIQQQQQQ")
_ENTRY = struct.Struct("=qQ")
_ET_DYN, _PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK, _READ_WRITE = 3, 1, 2, 0x6474E551, 6
_NEEDED, _HASH, _STRTAB, _SYMTAB, _STRSZ, _SYMENT, _SONAME = 1, 4, 5, 6, 10, 11, 14
_NO_SYMBOL = bytes(24)
_EMPTY_HASH = struct.pack("=4I", 1, 1, 0, 0)
_SEGMENTS, _ENTRIES = 3, 8


def names_of_copies(
    kind: LibraryKind, env: Mapping[str, str], programs: Iterable[Path], spared: Container[str]
) -> list[str]:
    """Returns the paths and file names of other copies, except the real paths in `spared`.

    These are installed copies, and those that a variable or a constant of a program names.
    """
    paths = [
        str(path)
        for copy in find_installed(kind, env)
        for folder in (copy.parent, copy.parent.resolve(), copy.resolve().parent)
        for path in sorted(folder.glob(f"lib{kind}*"))
    ]
    paths += env.values()
    paths += (
        os.fsdecode(s) for file in programs for s in strings_with(file, b"/lib" + kind.encode())
    )
    copies = [
        path
        for path in paths
        if re.fullmatch(f"[^:]*/{INTERFACES[kind].file_name}", path)
        and os.path.realpath(path) not in spared
    ]
    return list(dict.fromkeys([*copies, *(Path(path).name for path in copies)]))


def alias_object(name: str, library: Path) -> bytes:
    """Returns an ELF file with the SONAME `name` that needs `library`, for the same machine."""
    with library.open("rb") as file:
        ident, _, machine, version, _, _, _, flags, *_ = _HEADER.unpack(file.read(_HEADER.size))
    soname = b"\0" + os.fsencode(name) + b"\0"
    strings = soname + os.fsencode(library) + b"\0"
    dynamic_at = _HEADER.size + _SEGMENTS * _SEGMENT.size
    symbols_at = dynamic_at + _ENTRIES * _ENTRY.size
    hash_at = symbols_at + len(_NO_SYMBOL)
    strings_at = hash_at + len(_EMPTY_HASH)
    entries = {
        _NEEDED: len(soname),
        _SONAME: 1,
        _HASH: hash_at,
        _SYMTAB: symbols_at,
        _SYMENT: len(_NO_SYMBOL),
        _STRTAB: strings_at,
        _STRSZ: len(strings),
        0: 0,
    }
    sizes = (_HEADER.size, _SEGMENT.size, _SEGMENTS, 0, 0, 0)
    return b"".join(
        [
            _HEADER.pack(ident, _ET_DYN, machine, version, 0, _HEADER.size, 0, flags, *sizes),
            _segment(_PT_LOAD, 0, strings_at + len(strings), os.sysconf("SC_PAGE_SIZE")),
            _segment(_PT_DYNAMIC, dynamic_at, symbols_at - dynamic_at, 8),
            _segment(_PT_GNU_STACK, 0, 0, 16),  # without it, stacks become executable
            *(_ENTRY.pack(*entry) for entry in entries.items()),
            _NO_SYMBOL,
            _EMPTY_HASH,
            strings,
        ]
    )


def _segment(kind: int, at: int, size: int, alignment: int) -> bytes:
    return _SEGMENT.pack(kind, _READ_WRITE, at, at, at, size, size, alignment)
