"""Host files in Open MPI's spelling (`h slots=2`) and MPICH's (`h:2`)."""

import re
from pathlib import Path

from ringcheck.formats.text import read_text
from ringcheck.model.errors import UsageError
from ringcheck.model.placement import Host

_LINE = re.compile(
    r"""(?P<name> (?:\w[\w.-]*@)? \w[\w.-]* )
        (?: \s*:\s* (?P<count>\d{1,6}) )?
        (?P<settings> (?: \s+ [\w-]+ \s*=\s* \S+ )* )""",
    re.VERBOSE | re.ASCII,
)
_SETTING = re.compile(r"([\w-]+)\s*=\s*(\S+)")
_SLOT_KEYS = ("slots", "count", "cpu", "max_slots")  # the first one present counts
_MOST_LINE_LENGTH = 1000


def read_hostfile(path: Path) -> tuple[Host, ...]:
    """A host that is listed again gains slots, as in a PBS node file."""
    listed: dict[str, list[int | None]] = {}
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if entry := " ".join(line.partition("#")[0].split()):
            try:
                host = _parse_entry(entry)
            except ValueError as error:
                raise UsageError(f"{path}:{number}: {error}") from None
            listed.setdefault(host.name, []).append(host.slots)
    if not listed:
        raise UsageError(f"{path} names no host; write one a line, like 'node1 slots=8'")
    return tuple(
        Host(name, slots[0] if len(slots) == 1 else sum(count or 1 for count in slots))
        for name, slots in listed.items()
    )


def _parse_entry(entry: str) -> Host:
    match = _LINE.fullmatch(entry) if len(entry) <= _MOST_LINE_LENGTH else None
    if not match:
        raise ValueError(f"cannot read {entry[:80]!r}; write 'node1', 'node1 slots=8' or 'node1:8'")
    settings = {
        key.lower().replace("-", "_"): value for key, value in _SETTING.findall(match["settings"])
    }
    if unknown := [key for key in settings if key not in _SLOT_KEYS]:
        raise ValueError(
            f"{unknown[0]!r} would be ignored; only slots are read here, "
            "so pass anything else in --launcher-args"
        )
    slots = match["count"] or next((settings[key] for key in _SLOT_KEYS if key in settings), None)
    if slots is not None and not (slots.isdecimal() and int(slots) > 0):
        raise ValueError(f"slots must be a whole number from 1 up, not {slots!r}")
    return Host(match["name"], int(slots) if slots else None)
