"""The files that set NCCL's and RCCL's variables, even in an emptied environment."""

import os
import pwd
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from ringcheck.formats.nccl_conf import NcclConf, read_nccl_conf
from ringcheck.model.launch.environment import is_recordable

_SYSTEM_DIR = Path("/etc")
_MAX_BYTES = 1 << 16


class Setting(Struct, frozen=True):
    line: int
    name: str
    value: str | None  # None where it may be a secret
    overridden_by: str | None  # "the environment", or an earlier FILE:LINE


class ConfFile(Struct, frozen=True):
    path: str
    library: str
    settings: tuple[Setting, ...]
    problems: tuple[str, ...]


def read_conf_files(env: Mapping[str, str] = os.environ) -> list[ConfFile]:
    """Returns them in the order of reading. The environment wins, then the first assignment."""
    files = []
    for library in ("nccl", "rccl"):
        winners = dict.fromkeys(env, "the environment")
        for path in _paths(library, env):
            conf = _read(path)
            settings = []
            for item in conf.assignments:
                value = item.value if is_recordable(item.name) else None
                settings.append(Setting(item.line, item.name, value, winners.get(item.name)))
                winners.setdefault(item.name, f"{path}:{item.line}")
            files.append(ConfFile(str(path), library, tuple(settings), conf.problems))
    return files


def _paths(library: str, env: Mapping[str, str]) -> list[Path]:
    named = [Path(name)] if library == "nccl" and (name := env.get("NCCL_CONF_FILE")) else []
    personal = [] if named else [home / f".{library}.conf" for home in _homes(env)]
    present = filter(os.path.exists, [*personal, _SYSTEM_DIR / f"{library}.conf"])
    return list(dict.fromkeys([*named, *present]))


def _homes(env: Mapping[str, str]) -> list[Path]:
    """Some releases ask HOME and some the user database. In containers the two often differ."""
    homes = [env.get("HOME")]
    with suppress(KeyError):
        homes.append(pwd.getpwuid(os.getuid()).pw_dir)
    return [Path(home) for home in homes if home]


def _read(path: Path) -> NcclConf:
    try:
        if path.exists() and not path.is_file():
            return NcclConf((), ("it is not a regular file",))
        with path.open("rb") as stream:
            content = stream.read(_MAX_BYTES + 1)
    except OSError as error:
        return NcclConf((), (f"it cannot be read, so it has no effect: {error.strerror}",))
    if len(content) > _MAX_BYTES:
        return NcclConf((), (f"it is over {_MAX_BYTES >> 10} KiB, and is not shown",))
    return read_nccl_conf(content)
