"""Groups the stacks of a hung job, and finds the process that is not where the others are."""

import re
from collections.abc import Collection, Sequence
from itertools import dropwhile, takewhile

from ringcheck.model.launch.stacks import Frame, Stack

_COMMUNICATION = re.compile(r"(P?MPI_|p?nccl[A-Z]|p?(roc|nv)?shmem_|cu(da)?[A-Z]|hip[A-Z])")


def group_stacks(stacks: Sequence[Stack], suspects: Collection[int] = ()) -> list[list[Stack]]:
    """The `suspects` come first, apart from the others, and then the smallest group."""
    groups: dict[object, list[Stack]] = {}
    for stack in stacks:
        key = stack.process in suspects, stack.stopped, _signature(stack)
        groups.setdefault(key, []).append(stack)
    return sorted(groups.values(), key=lambda group: (group[0].process not in suspects, len(group)))


def odd_ones_out(stacks: Sequence[Stack]) -> tuple[list[int], str | None]:
    """The processes that stand out, and the grounds; none where the stacks cannot tell."""
    if stopped := [stack.process for stack in stacks if stack.stopped]:
        return stopped, "stopped by a signal"
    groups = group_stacks([stack for stack in stacks if stack.frames])
    outside = [group for group in groups if _library_call(group[0]) is None]
    if len(outside) == 1 < len(groups):  # the others wait for it inside the library
        odd = outside[0]
    elif len(groups) > 1 and len(groups[0]) < len(groups[1]):
        odd = groups[0]
    else:
        return [], None
    usual = next(group for group in reversed(groups) if group is not odd)
    grounds = f"in {place_of(odd[0])}, while others are in {place_of(usual[0])}"
    return [stack.process for stack in odd], grounds


def common_place(stacks: Sequence[Stack]) -> str | None:
    """Where all these stand, if in one place: by a line of the library, where it has lines."""
    places = {_source_line(stack) or place_of(stack) for stack in stacks if stack.frames}
    return f"in {places.pop()}" if len(places) == 1 else None


def _source_line(stack: Stack) -> str | None:
    known = (f for f in reversed(stack.frames) if _is_call(f) and re.search(r":\d+$", f.place))
    return next((f"{frame.function} ({frame.place})" for frame in known), None)


def _library_call(stack: Stack) -> Frame | None:
    """The innermost of the wrappers and entry points by which it came into the library."""
    calls = takewhile(_is_call, dropwhile(lambda frame: not _is_call(frame), stack.frames))
    return [None, *calls][-1]


def _is_call(frame: Frame) -> bool:
    return not frame.is_python and _COMMUNICATION.match(frame.function) is not None


def _signature(stack: Stack) -> tuple[str, ...]:
    """Leaves out what changes from moment to moment while a process polls."""
    python = [frame for frame in stack.frames if frame.is_python]
    if call := _library_call(stack):
        outer = python or stack.frames[: stack.frames.index(call)]
        return *(f"{f.function} {f.place}" for f in outer), call.function
    if python:
        return *(f"{f.function} {f.place}" for f in python[:-1]), python[-1].function
    return tuple(frame.function for frame in stack.frames)


def place_of(stack: Stack) -> str:
    """The call by which it came into the library, or else its innermost function."""
    python = [frame for frame in stack.frames if frame.is_python]
    frame = _library_call(stack) or (python or stack.frames)[-1]
    return f"{frame.function} ({frame.place})" if frame.is_python else frame.function
