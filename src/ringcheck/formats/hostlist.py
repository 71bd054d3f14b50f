"""Slurm's host lists, such as `gpu[01-04,07],login1`."""

import itertools
import math
import re

MAX_HOSTS = 1 << 17

_ENTRY = re.compile(r"(?:[^\[\],\s]|\[[^\[\]]*\])+")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")


def expand_hostlist(text: str) -> list[str]:
    """The names, in order. Raises ValueError for a list that is malformed or too long."""
    if re.search(r"[\[\]]", _ENTRY.sub("", text)):
        raise ValueError("its brackets do not pair up")
    hosts: list[str] = []
    for entry in _ENTRY.findall(text):
        parts = re.split(r"\[(.*?)\]", entry, flags=re.S)
        ranges = [[_read_range(item) for item in part.split(",")] for part in parts[1::2]]
        count = math.prod(sum(len(numbers) for numbers, _ in group) for group in ranges)
        if len(hosts) + count > MAX_HOSTS:
            raise ValueError(f"it names more than {MAX_HOSTS:,} hosts")
        choices = [[part] for part in parts]
        choices[1::2] = [
            [f"{number:0{width}}" for numbers, width in group for number in numbers]
            for group in ranges
        ]
        hosts += map("".join, itertools.product(*choices))
    return hosts


def _read_range(item: str) -> tuple[range, int]:
    """The numbers, and the width that they are padded to."""
    match = _RANGE.fullmatch(item)
    if not match or not (numbers := range(int(match[1]), int(match[2] or match[1]) + 1)):
        raise ValueError(f"{item!r} is not a number or a rising range")
    return numbers, len(match[1])
