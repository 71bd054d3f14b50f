"""Keeps the settings of whoever runs an experiment from steering it unseen."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from ringcheck.host.conf_files import ConfFile, read_conf_files
from ringcheck.model.explain.debug_log import DebugLog
from ringcheck.model.run.findings import Evidence, Finding

_PREFIXES = ("NCCL_", "RCCL_", "TORCH_NCCL_")
_CONF_FILE = "NCCL_CONF_FILE"
_CONF_FILE_SINCE = (2, 23)


def clean_environment(keep: Iterable[str]) -> dict[str, str | None]:
    """Returns the changes that unset the libraries' variables, except those in `keep`.

    An empty conf file takes the place of the user's, unless NCCL_CONF_FILE is kept.
    """
    patterns = [pattern for words in keep for pattern in words.replace(",", " ").split()]

    def is_kept(name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in patterns)

    removed = sorted(
        name for name in os.environ if name.startswith(_PREFIXES) and not is_kept(name)
    )
    return dict.fromkeys(removed) | ({} if is_kept(_CONF_FILE) else {_CONF_FILE: os.devnull})


def conf_files_in_force(log: DebugLog | None, env: Mapping[str, str]) -> list[ConfFile]:
    """Returns the conf files that the library behind this log reads, if they set anything."""
    if log is None:
        return []
    version = tuple(map(int, re.findall(r"\d+", log.version or "")[:2]))
    if version and version < _CONF_FILE_SINCE:
        env = {name: value for name, value in env.items() if name != _CONF_FILE}
    files = read_conf_files(env)
    return [file for file in files if file.library == (log.library or "nccl") and file.settings]


def conf_file_warnings(files: Iterable[ConfFile], env: Mapping[str, str]) -> Iterator[Finding]:
    """Warns of a conf file in the home folder, which RCCL and older NCCL always find."""
    for file in files:
        if Path(file.path).name.startswith(".") and env.get(_CONF_FILE) == os.devnull:
            names = ", ".join(setting.name for setting in file.settings)
            yield Finding.of(
                "conf_file_in_force",
                f"this library cannot be told to ignore {file.path}, which sets {names}",
                evidence=Evidence(file.path),
            )
