"""Quick questions to programs and libraries of any size. A file that cannot be read has nothing."""

import mmap
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

# pyelftools takes a minute for PyTorch's symbols, so these few fields are read directly.
_MAGIC_64_BITS = b"\x7fELF\x02"
_TABLE = struct.Struct("=40xQ10xHH")  # where the section headers are, the size of one, how many
_SECTION = struct.Struct("=4xIQ8xQQI")
_SYMBOL = struct.Struct("=IBxH16x")  # name, type, section
_PROGBITS, _SYMTAB, _DYNSYM = 1, 2, 11
_CONSTANT_FLAGS = 2  # loaded, but neither written nor executed
_FUNCTIONS = (2, 10)  # plain and indirect


class _Section(NamedTuple):
    kind: int
    flags: int
    offset: int
    size: int
    link: int

    @property
    def end(self) -> int:
        return self.offset + self.size


def exported_functions(path: Path, prefixes: Sequence[str]) -> frozenset[str]:
    pattern = b"(?=((?:%b)\\w*)\0)" % "|".join(prefixes).encode()
    return frozenset(_functions(path, pattern, (_DYNSYM,)))


def defines_function(path: Path, name: str) -> bool:
    """Also one that it keeps to itself, unless the file is stripped."""
    return any(_functions(path, b"(%b)\0" % name.encode(), (_DYNSYM, _SYMTAB)))


def strings_with(path: Path, text: bytes) -> list[bytes]:
    """Those of its constants that hold the text. Stripping leaves them."""
    found = []
    with suppress(OSError, ValueError, struct.error), _sections(path) as (data, sections):
        for section in sections:
            is_constant = (section.kind, section.flags & 7) == (_PROGBITS, _CONSTANT_FLAGS)
            end = section.offset
            while is_constant and (at := data.find(text, end, section.end)) >= 0:
                start = max(data.rfind(b"\0", end, at) + 1, end)
                end = max(data.find(b"\0", at), at + 1)
                found.append(data[start:end])
    return found


def _functions(path: Path, pattern: bytes, kinds: Sequence[int]) -> list[str]:
    found: list[str] = []
    with suppress(OSError, ValueError, LookupError, struct.error), _sections(path) as (data, all):
        for table in (section for section in all if section.kind in kinds):
            strings = all[table.link]
            matches = re.finditer(pattern, data[strings.offset : strings.end])
            if names := {match.start(): match[1].decode() for match in matches}:
                found += (
                    names[name]
                    for name, kind, section in _SYMBOL.iter_unpack(data[table.offset : table.end])
                    if name in names and section and kind & 15 in _FUNCTIONS
                )
    return found


@contextmanager
def _sections(path: Path) -> Iterator[tuple[mmap.mmap, list[_Section]]]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        at, size, count = _TABLE.unpack_from(data) if data[:5] == _MAGIC_64_BITS else (0, 0, 0)
        yield data, [_Section(*_SECTION.unpack_from(data, at + n * size)) for n in range(count)]
