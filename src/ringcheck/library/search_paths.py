"""The folders where libraries are installed: the loader's, and Python environments'."""

import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ringcheck.host.system_files import text_if_any
from ringcheck.host.tools import NoAnswerError, ask, find_program, path_list

_LOADER_CACHE = Path("/etc/ld.so.cache")


def default_dirs() -> list[Path]:
    """Those that the loader searches last, whatever its configuration."""
    multiarch = sysconfig.get_config_var("MULTIARCH") or f"{os.uname().machine}-linux-gnu"
    names = (f"lib/{multiarch}", "lib64", "lib")
    return [Path(root, name) for name in names for root in ("/usr", "/")]


def cached_dirs(stem: str) -> list[Path]:
    """Where the loader's cache has a library such as `libnccl`. Its paths are plain C strings."""
    pattern = re.compile(rf"/.*/{stem}\.so[.0-9]*")
    strings = text_if_any(_LOADER_CACHE).split("\0")
    return [Path(text).parent for text in strings if pattern.fullmatch(text)]


def python_prefixes(env: Mapping[str, str]) -> list[Path]:
    """Ours, then the user's: pipx and `uv tool` keep ringcheck apart from their PyTorch."""
    prefixes = [Path(sys.prefix), *path_list(env, "VIRTUAL_ENV"), *path_list(env, "CONDA_PREFIX")]
    if python := find_program("python3", path_list(env, "PATH")):
        prefix = _prefix_of(python, env)
        prefixes.append(prefix)
        if not (prefix / "pyvenv.cfg").exists():  # then pip installs for the user or the site
            prefixes += [*(home / ".local" for home in path_list(env, "HOME")), Path("/usr/local")]
    return list(dict.fromkeys(prefixes))


def package_dirs(prefixes: Iterable[Path], env: Mapping[str, str]) -> Iterator[Path]:
    """This interpreter's site-packages folders, then those under the prefixes."""
    yield from path_list(env, "PYTHONPATH")
    # Not the current folder, which `python -m` puts on the path.
    yield from (Path(entry) for entry in sys.path if entry.endswith("-packages"))
    for prefix in prefixes:
        with suppress(OSError):
            yield from sorted(prefix.glob("lib*/python3*/*-packages"))


def _prefix_of(python: Path, env: Mapping[str, str]) -> Path:
    if python.parent.name == "shims":  # of pyenv, asdf or mise: only running it tells
        with suppress(NoAnswerError):
            return Path(ask(python, "-Ic", "import sys; print(sys.prefix)", env=env).strip())
    return python.parent.parent
