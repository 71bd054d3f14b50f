"""Hosts that were named to an mpiexec and not to ringcheck: in its arguments or its environment."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ringcheck.formats.hostfile import parse_hosts, read_hostfile
from ringcheck.formats.text import read_text
from ringcheck.launch.launchers import Launcher, all_launchers
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.placement import Host

_LIST_FLAG = re.compile(r"--?(H|host|hosts|hostlist)")
_FILE_FLAG = re.compile(r"--?(f|hostfile|default-hostfile|machine|machinefile)")
_OTHER_SOURCE = re.compile(r"(host|machine|rank)file|^--?rf$")
# Of PBS and Grid Engine. Each line begins with a host.
_NODE_FILES = ("PBS_NODEFILE", "PE_HOSTFILE")


class DefaultHosts(NamedTuple):
    hosts: tuple[Host, ...]  # empty where only the launcher can read them
    launcher: str | None = None  # whose variable names them


def take_hosts(args: Sequence[str]) -> tuple[tuple[Host, ...], tuple[str, ...]]:
    """Returns the hosts that the arguments name, and the other arguments.

    What ringcheck cannot read stays among the arguments, for the launcher.
    """
    words, entries, others = list(args), [], []
    while words:
        word = words.pop(0)
        flag, _, value = word.partition("=")
        if _LIST_FLAG.fullmatch(flag) and (value or words):
            entries += (value or words.pop(0)).split(",")
        elif _FILE_FLAG.fullmatch(flag) and (value or words):
            entries += read_text(Path(value or words.pop(0)).expanduser()).splitlines()
        else:
            others.append(word)
    with suppress(UsageError):
        return parse_hosts(entries, "--launcher-args"), tuple(others)
    return (), tuple(args)


def names_hosts(args: Sequence[str]) -> bool:
    """Whether the arguments may send ranks elsewhere."""
    flags = [word.partition("=")[0] for word in args]
    return any(map(_OTHER_SOURCE.search, args)) or any(
        _LIST_FLAG.fullmatch(flag) or _FILE_FLAG.fullmatch(flag) for flag in flags
    )


def default_hosts(env: Mapping[str, str], named: Launcher | None) -> DefaultHosts | None:
    """Returns the hosts that an mpiexec would use unasked: a batch job's, or a default file's."""
    if names := _batch_hosts(env):  # whose slots count CPUs, and so say nothing of GPUs
        return DefaultHosts(tuple(map(Host, dict.fromkeys(names))))
    for launcher in [named] if named else all_launchers():
        for path in filter(None, map(env.get, launcher.hostfile_variables)):
            with suppress(UsageError):
                return DefaultHosts(read_hostfile(Path(path)), launcher.name)
            if Path(path).is_file() and Path(path).stat().st_size:
                return DefaultHosts((), launcher.name)
    return None


def _batch_hosts(env: Mapping[str, str]) -> list[str]:
    for path in filter(None, map(env.get, _NODE_FILES)):
        if Path(path).is_file():  # on the job's first host alone
            return [line.split()[0] for line in read_text(Path(path)).splitlines() if line.strip()]
    return env.get("LSB_MCPU_HOSTS", "").split()[::2]  # LSF's `a 8 b 8`
