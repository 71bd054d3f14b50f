"""The folders where libraries are installed: the loader's, and Python environments'."""

import os
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path

from ringcheck.host.cgroups import read_text
from ringcheck.host.tools import find_program, path_list

_LOADER_CACHE = Path("/etc/ld.so.cache")


def default_dirs() -> list[Path]:
    """Those that the loader searches last, whatever its configuration."""
    multiarch = sysconfig.get_config_var("MULTIARCH") or f"{os.uname().machine}-linux-gnu"
    names = (f"lib/{multiarch}", "lib64", "lib")
    return [Path(root, name) for name in names for root in ("/usr", "/")]


def cached_dirs(stem: str) -> list[Path]:
    """Where the loader's cache has a library such as `libnccl`. Its paths are plain C strings."""
    pattern = re.compile(rf"/.*/{stem}\.so[.0-9]*")
    strings = read_text(_LOADER_CACHE).split("\0")
    return [Path(text).parent for text in strings if pattern.fullmatch(text)]


def python_prefixes(env: Mapping[str, str]) -> list[Path]:
    """Ours, then the user's: pipx and `uv tool` keep ringcheck apart from their PyTorch."""
    python = find_program("python3", path_list(env, "PATH"))
    prefixes = [
        Path(sys.prefix),
        *path_list(env, "VIRTUAL_ENV"),
        *path_list(env, "CONDA_PREFIX"),
        *([python.parent.parent] if python else []),
    ]
    if python and not (python.parent.parent / "pyvenv.cfg").exists():
        prefixes += [*(home / ".local" for home in path_list(env, "HOME")), Path("/usr/local")]
    return list(dict.fromkeys(prefixes))


def package_dirs(env: Mapping[str, str]) -> Iterator[Path]:
    """The site-packages folders of those environments."""
    yield from path_list(env, "PYTHONPATH")
    # Not the current folder, which `python -m` puts on the path.
    yield from (Path(entry) for entry in sys.path if entry.endswith("-packages"))
    for prefix in python_prefixes(env):
        try:
            yield from sorted(prefix.glob("lib*/python3*/*-packages"))
        except OSError:
            continue
