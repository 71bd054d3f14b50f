"""Reads nccl.conf and rccl.conf as the libraries do: NAME=VALUE, with nothing trimmed."""

import re
from dataclasses import dataclass

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


@dataclass(frozen=True)
class Assignment:
    line: int
    name: str
    value: str


@dataclass(frozen=True)
class NcclConf:
    assignments: tuple[Assignment, ...]
    problems: tuple[str, ...]  # they never quote a line, which may hold a secret


def read_nccl_conf(content: bytes) -> NcclConf:
    """The libraries say nothing of a line that they cannot use, so each one is a problem here."""
    if b"\0" in content:
        return NcclConf((), ("it is UTF-16 or binary and has no effect; save it as ASCII",))
    assignments, problems = [], []
    if b"\r" in content:
        problems.append("some releases keep a carriage return in the value; end lines with LF")
    for number, line in enumerate(content.decode(errors="replace").split("\n"), 1):
        if line.lstrip("\ufeff \t\r")[:1] in ("", "#"):
            continue
        name, equals, value = line.removesuffix("\r").partition("=")
        if not equals or not _NAME.fullmatch(name):
            problems.append(f"line {number} has no effect: {_fault(name, bool(equals))}")
            continue
        assignments.append(Assignment(number, name, value))
        if value != value.strip() or value.startswith(('"', "'")) or " #" in value:
            problems.append(f"line {number}: quotes, spaces and comments become part of the value")
    return NcclConf(tuple(assignments), tuple(problems))


def _fault(name: str, has_equals: bool) -> str:
    if name.startswith("\ufeff"):
        return "save the file without a byte order mark"
    if name.startswith("export "):
        return "remove `export`"
    if has_equals and _NAME.fullmatch(name.strip()):
        return "remove the spaces around the name"
    return "write NAME=VALUE"
