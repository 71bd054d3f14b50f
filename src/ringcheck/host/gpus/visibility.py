"""How each runtime reads its *_VISIBLE_DEVICES. The three agree on little.

Each function takes the variable's value and the devices' UUIDs in the runtime's order, and
returns the positions of the devices that stay visible.
"""

import re
from collections.abc import Callable, Sequence

CUDA, HIP, ROCR = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"

Uuids = Sequence[str | None]
Selection = Callable[[str, Uuids], list[int]]


def cuda_selection(value: str, uuids: Uuids) -> list[int]:
    """An invalid entry ends the list, as does a change of notation; a repeat empties it."""
    by_uuid = value.startswith(("GPU-", "MIG-"))
    chosen: list[int] = []
    for entry in value.split(","):
        if by_uuid:
            position = _only_match(entry, uuids)
        else:  # text after the number is ignored
            number = re.match(r"\s*\+?([0-9]{1,9})", entry)
            position = int(number[1]) if number else None
        if position is None or position >= len(uuids):
            break
        if position in chosen:
            return []
        chosen.append(position)
    return chosen


def rocr_selection(value: str, uuids: Uuids) -> list[int]:
    """Case and spaces are ignored. An invalid entry or a repeat ends the list."""
    upper_case = [uuid and uuid.upper() for uuid in uuids]
    chosen: list[int] = []
    for entry in map(str.strip, value.upper().split(",")):
        is_number = re.fullmatch(r"[0-9]{1,9}", entry)
        position = int(entry) if is_number else _only_match(entry, upper_case)
        if position is None or position >= len(uuids) or position in chosen:
            break
        chosen.append(position)
    return chosen


def hip_selection(value: str, uuids: Uuids) -> list[int]:
    """Numbers must be spelt exactly. An invalid entry ends the list; a repeat is ignored."""
    numbers = {str(position): position for position in range(len(uuids))}
    chosen: list[int] = []
    for entry in value.split(","):
        matches = _matches(entry, uuids) if entry.startswith("GPU-") else []
        position = matches[0] if matches else numbers.get(entry)
        if position is None:
            break
        if position not in chosen:
            chosen.append(position)
    return chosen


def _matches(prefix: str, uuids: Uuids) -> list[int]:
    return [position for position, uuid in enumerate(uuids) if uuid and uuid.startswith(prefix)]


def _only_match(prefix: str, uuids: Uuids) -> int | None:
    matches = _matches(prefix, uuids) if len(prefix) > len("GPU-") else []
    return matches[0] if len(matches) == 1 else None
