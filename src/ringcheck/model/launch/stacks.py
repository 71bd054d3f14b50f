"""Where a process of a hung job stands."""

import re
from dataclasses import dataclass

_FAULTHANDLER_FRAME = re.compile(r'^ +File "(.*)", line (\d+) in (.*)$', re.M)


@dataclass(frozen=True)
class Frame:
    function: str
    place: str
    is_python: bool


@dataclass(frozen=True)
class Stack:
    process: int  # its index in the job
    frames: tuple[Frame, ...] = ()  # of its main thread, from the outermost inwards
    stopped: bool = False  # by a signal
    problem: str | None = None  # why native frames are missing


def faulthandler_frames(dump: str) -> tuple[Frame, ...]:
    """Those of the main thread, which faulthandler prints last."""
    found = _FAULTHANDLER_FRAME.findall(dump.rpartition("most recent call first")[2])
    return tuple(Frame(name, f"{file}:{line}", is_python=True) for file, line, name in found[::-1])
