"""Where the main thread of a running process is, according to py-spy or gdb."""

import json
import os
import re
from functools import partial

from ringcheck.host.tools import find_program, program_dirs
from ringcheck.model.command import Command
from ringcheck.model.stacks import Frame
from ringcheck.process.capture import capture_async

_SECONDS = 30
_GDB_FRAME = re.compile(r"^#\d+ +(?:0x\w+ in )?(.+?) \(.*?\)(?: (?:at|from) (\S+))?$", re.M)


async def read_stack(pid: int) -> tuple[tuple[Frame, ...], str | None]:
    """The frames from the outermost inwards, or why there are none."""
    folders = program_dirs(os.environ)
    problem = "install py-spy or gdb for native stacks"
    # py-spy cannot pause a stopped process, but it can read its Python frames without.
    readers = (
        ("py-spy", partial(_py_spy, "--native")),
        ("gdb", _gdb),
        ("py-spy", partial(_py_spy, "--nonblocking")),
    )
    for name, read in readers:
        if program := find_program(name, folders):
            frames, problem = await read(str(program), str(pid))
            if frames:
                return tuple(reversed(frames)), None
    return (), problem


async def _py_spy(mode: str, program: str, pid: str) -> tuple[list[Frame], str]:
    answer = await capture_async(Command((program, "dump", mode, "--json", "--pid", pid)), _SECONDS)
    try:
        # Threads come newest first; without a pause, py-spy does not know their ids.
        threads = json.loads(answer.stdout)
        main = [thread for thread in threads if str(thread["os_thread_id"]) == pid] or threads
        frames = [_py_spy_frame(frame) for frame in main[-1]["frames"]]
    except (ValueError, LookupError):
        frames = []
    return frames, f"py-spy: {_first_line(answer.stderr) or answer.problem}"


def _py_spy_frame(frame: dict[str, object]) -> Frame:
    place = f"{frame['short_filename']}:{frame['line']}".removesuffix(":0")
    return Frame(str(frame["name"]), place, is_python=str(frame["filename"]).endswith((".py", ">")))


async def _gdb(program: str, pid: str) -> tuple[list[Frame], str]:
    command = Command((program, "-nx", "-batch", "-p", pid, "-ex", "bt"), {"DEBUGINFOD_URLS": ""})
    answer = await capture_async(command, _SECONDS)
    frames = [
        Frame(name, place, is_python=False) for name, place in _GDB_FRAME.findall(answer.stdout)
    ]
    return frames, f"gdb: {_first_line(answer.stderr) or answer.problem}"


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0]
