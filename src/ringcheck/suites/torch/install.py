"""The PyTorch that is under test."""

import shlex
from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct

from ringcheck.host.tools import NoAnswerError, probe
from ringcheck.model.errors import UsageError


class Install(Struct, frozen=True):
    missing: tuple[str, ...]
    folder: str | None = None
    version: str = ""
    git_version: str | None = None
    cuda: str | None = None
    hip: str | None = None
    has_profiler: bool = True
    links_library: bool = False  # then importing it binds NCCL's functions, called or not


def find_install(python: str, modules: Sequence[str], env: Mapping[str, str]) -> Install:
    """`modules` are what the tests import, by the names that pip knows them by too."""
    try:
        install = msgspec.convert(probe("torch_install", *modules, env=env, python=python), Install)
    except (NoAnswerError, msgspec.ValidationError) as error:
        raise UsageError(f"cannot ask {python} for its PyTorch: {error}; check --python") from None
    if not install.version:
        found = f"an unbuilt PyTorch in {install.folder}" if install.folder else "no PyTorch"
        raise UsageError(f"{python} has {found}; install it, or name another --python")
    if install.missing:
        command = shlex.join([python, "-m", "pip", "install", *install.missing])
        raise UsageError(f"the tests need {', '.join(install.missing)}; run: {command}")
    return install
