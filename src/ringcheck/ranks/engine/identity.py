"""Which file a function really lives in."""

import ctypes
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ringcheck.model.digest import file_sha256
from ringcheck.model.launch.kpack import searched_archives
from ringcheck.model.launch.machine import Library, hash_archives

Function = Any  # of a ctypes library, which has no public type for it


class _DlInfo(ctypes.Structure):
    _fields_ = (
        ("file_name", ctypes.c_char_p),
        ("file_base", ctypes.c_void_p),
        ("symbol_name", ctypes.c_char_p),
        ("symbol_address", ctypes.c_void_p),
    )


def identify(functions: Iterable[Function], version: str | None) -> tuple[Library, ...]:
    """The files that hold the functions, as the dynamic loader bound them."""
    paths = dict.fromkeys(filter(None, map(_file_of, functions)))
    on_hip = b"libamdhip64" in Path("/proc/self/maps").read_bytes()  # no other reads archives
    return tuple(
        Library(
            path=str(path),
            sha256=file_sha256(path),
            version=version,
            kernels=hash_archives(searched_archives(path, os.environ)) if on_hip else (),
        )
        for path in paths
    )


def _file_of(function: Function) -> Path | None:
    info = _DlInfo()
    found = ctypes.CDLL(None).dladdr(ctypes.cast(function, ctypes.c_void_p), ctypes.byref(info))
    return Path(os.fsdecode(info.file_name)).resolve() if found else None
