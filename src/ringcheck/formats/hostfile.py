"""Host files in Open MPI's spelling (`h slots=2`) and MPICH's (`h:2`)."""

import re
from collections.abc import Sequence
from pathlib import Path

from ringcheck.formats.hostlist import MAX_HOSTS
from ringcheck.formats.text import read_text
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.placement import Host

_LINE = re.compile(
    r"""(?P<name> (?:\w[\w.-]*@)? \w[\w.-]* )
        (?: \s*:\s* (?P<count>\d+) )?
        (?P<settings> (?: \s+ [\w-]+ \s*=\s* \S+ )* )""",
    re.VERBOSE | re.ASCII,
)
_SETTING = re.compile(r"([\w-]+)\s*=\s*(\S+)")
_SLOT_KEYS = ("slots", "count", "cpu", "max_slots")  # the first one present counts
_MAX_LINE_LENGTH = 1000
_MAX_SLOTS = 4096  # on one line
_MAX_SLOTS_IN_ALL = 1 << 20


def read_hostfile(path: Path) -> tuple[Host, ...]:
    return parse_hosts(read_text(path).rstrip().split("\n"), str(path))


def parse_hosts(lines: Sequence[str], path: str) -> tuple[Host, ...]:
    """A host that is listed again gains slots, as in a PBS node file. `path` is for errors."""
    if len(lines) > MAX_HOSTS:
        raise UsageError(f"{path} has more than the limit of {MAX_HOSTS:,} lines")
    hosts: dict[str, Host] = {}
    for number, line in enumerate(lines, start=1):
        if entry := " ".join(line.partition("#")[0].split()):
            try:
                host = _parse_entry(entry)
            except ValueError as error:
                raise UsageError(f"{path}:{number}: {error}") from None
            if earlier := hosts.get(host.name.lower()):
                host = Host(earlier.name, (earlier.slots or 1) + (host.slots or 1))
            hosts[host.name.lower()] = host
    if not hosts:
        raise UsageError(f"{path} names no host; write one per line, like 'host1 slots=8'")
    if sum(host.slots or 1 for host in hosts.values()) > _MAX_SLOTS_IN_ALL:
        raise UsageError(f"{path} has more than the limit of {_MAX_SLOTS_IN_ALL:,} slots")
    return tuple(hosts.values())


def _parse_entry(entry: str) -> Host:
    match = _LINE.fullmatch(entry) if len(entry) <= _MAX_LINE_LENGTH else None
    if not match:
        raise ValueError(
            f"cannot read {entry[:80]!r}; write one host per line, "
            "like 'host1', 'host1 slots=8' or 'host1:8'"
        )
    pairs = [("slots", match["count"])] if match["count"] else []
    pairs += _SETTING.findall(match["settings"])
    settings = {key.lower().replace("-", "_"): value for key, value in pairs}
    if len(settings) < len(pairs):
        raise ValueError("the slots are given twice; remove one")
    if unknown := [key for key in settings if key not in _SLOT_KEYS]:
        raise ValueError(
            f"{unknown[0]!r} would be ignored; only slots are read here, "
            "so pass anything else in --launcher-args"
        )
    slots = next((settings[key] for key in _SLOT_KEYS if key in settings), None)
    if slots is not None and not (slots.isdecimal() and 0 < int(slots) <= _MAX_SLOTS):
        raise ValueError(f"slots must be a whole number from 1 to {_MAX_SLOTS}, not {slots!r}")
    return Host(match["name"], int(slots) if slots else None)
